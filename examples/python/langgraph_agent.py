"""A LangGraph agent that refunds an order and tells the customer, each once.

Usage: python langgraph_agent.py THREAD. Kill it at any point, and run it again.
"""

import sys
from pathlib import Path

from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

import oncelog
from oncelog.langgraph import OncelogSaver, ToolNode

ledger = Path("ledger.txt")


@tool
def refund(order: int) -> str:
    """Pays an order back."""
    with ledger.open("a") as file:
        file.write(f"{oncelog.current().key} refund {order}\n")
    return "Refunded."


def find_refund(order: int) -> oncelog.Done | oncelog.Unknown:
    paid = ledger.exists() and oncelog.current().key in ledger.read_text()
    return oncelog.Done("Refunded.") if paid else oncelog.Unknown()


@tool
def send_mail(text: str) -> str:
    """Writes to the customer."""
    with Path("outbox.txt").open("a") as file:
        file.write(f"{text}\n")
    return "Sent."


def model(state: MessagesState) -> dict[str, list[AIMessage]]:
    """A script, in place of `llm.bind_tools(tools).invoke(state["messages"])`."""
    script = [
        AIMessage("", tool_calls=[{"id": "a", "name": "refund", "args": {"order": 41}}]),
        AIMessage("", tool_calls=[{"id": "b", "name": "send_mail", "args": {"text": "Refunded"}}]),
        AIMessage("Order 41 is refunded, and the customer knows."),
    ]
    return {"messages": [script[len(state["messages"]) // 2]]}


builder = StateGraph(MessagesState)
builder.add_node("model", model)
builder.add_node("tools", ToolNode([refund, send_mail], rules={"refund": {"probe": find_refund}}))
builder.add_edge(START, "model")
builder.add_conditional_edges("model", tools_condition)
builder.add_edge("tools", "model")
graph = builder.compile(checkpointer=OncelogSaver(take_over=True))

config: RunnableConfig = {"configurable": {"thread_id": sys.argv[1]}}
# None goes on from the last checkpoint. The same input again would be a second request.
begun = graph.get_state(config).created_at
request: MessagesState = {"messages": [HumanMessage("Refund order 41")]}
try:
    print(graph.invoke(None if begun else request, config)["messages"][-1].text)
except oncelog.InDoubt as doubt:
    sys.exit(str(doubt))
