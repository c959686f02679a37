"""An agent whose model follows a script."""

from langchain_core.messages import AIMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

GO = {"messages": [("user", "Go")]}


def wish(name, id="call_0", **arguments):
    return {"name": name, "id": id, "args": arguments}


def agent(node, turns, checkpointer=None):
    """`turns` has each turn's calls, or a function that gives them. Then the model answers."""

    def model(state):
        turn = sum(isinstance(message, AIMessage) for message in state["messages"])
        calls = turns[turn] if turn < len(turns) else []
        message = AIMessage(
            f"Turn {turn}",
            tool_calls=calls() if callable(calls) else calls,
            response_metadata={"model_name": "scripted"},
            usage_metadata={
                "input_tokens": 10,
                "output_tokens": 2,
                "total_tokens": 12,
                "input_token_details": {"cache_read": 3},
            },
        )
        return {"messages": [message]}

    builder = StateGraph(MessagesState).add_node("model", model).add_node("tools", node)
    builder.add_edge(START, "model").add_edge("tools", "model")
    return builder.add_conditional_edges("model", tools_condition).compile(checkpointer)


def nested(graph, checkpointer):
    builder = StateGraph(MessagesState).add_node("inner", graph).add_edge(START, "inner")
    return builder.compile(checkpointer)


def results(state):
    return [message.content for message in state["messages"] if isinstance(message, ToolMessage)]
