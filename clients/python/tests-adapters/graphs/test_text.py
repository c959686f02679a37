"""A chat model's text on its way to the run's readers."""

import threading

import pytest
from harness import PATIENCE, shown, wait_for
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import RetryPolicy
from scripted import GO, results, wish

from oncelog.langgraph import StreamText, ToolNode


class Talking(BaseChatModel):
    """A reply is a list of texts, tool calls, errors, and functions to call on the way."""

    replies: list
    model: str = "talking-1"
    _llm_type = "talking"

    def _generate(self, *_, **__):
        raise NotImplementedError

    def _stream(self, *_, **__):
        for piece in self.replies.pop(0):
            if isinstance(piece, Exception):
                raise piece
            if isinstance(piece, str):
                yield ChatGenerationChunk(message=AIMessageChunk(piece))
            elif isinstance(piece, dict):
                yield ChatGenerationChunk(message=AIMessageChunk("", tool_calls=[piece]))
            else:
                piece()


def speaker(*replies):
    model = Talking(replies=replies)
    return lambda state: {"messages": [model.invoke(state["messages"], stream=True)]}


def send(to: str) -> str:
    """Sends."""
    return f"Sent to {to}"


@pytest.fixture
def config(thread):
    return {"configurable": {"thread_id": thread}, "callbacks": [StreamText()]}


@pytest.fixture
def said(log, thread):
    def said():
        messages = log.transcript(thread)["messages"]
        return [block.get("text") for message in messages for block in message["content"]]

    return said


def test_readers_get_each_reply_as_it_comes_and_lose_a_broken_one(saver, invoke, log, thread, said):
    def until(text):
        return lambda: wait_for(lambda: shown(log, thread)[-1:] == [text])

    model = speaker(
        ["I will ", until("I will "), "", "send.", wish("send", to="a")],
        ["It w", until("It w"), ConnectionError()],
        ["It went ", "out."],
    )
    builder = StateGraph(MessagesState).add_node("tools", ToolNode([send]))
    builder.add_node("model", model, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    builder.add_edge(START, "model").add_edge("tools", "model")
    graph = builder.add_conditional_edges("model", tools_condition).compile(saver())
    assert results(invoke(graph, GO, durability="sync")) == ["Sent to a"]
    assert shown(log, thread) == ["I will send.<done>", "It w<drop>", "It went out.<done>"]
    assert said() == ["Go", "I will send.", "It went out."]
    assert {e["data"]["model"] for e in log.events(thread, type="model.request")} == {"talking-1"}


def test_text_waits_for_the_checkpoint_before_it(saver, log, thread, config, said):
    spoke = threading.Event()
    slow = saver()
    slow.put = lambda *arguments: spoke.wait(PATIENCE) and type(slow).put(slow, *arguments)

    def stored():
        wait_for(lambda: len([*slow.list(config)]) == 2)

    model = speaker(["One ", spoke.set, stored, "two."])
    builder = StateGraph(MessagesState).add_node("model", model).add_edge(START, "model")
    builder.compile(slow).invoke(GO, config)
    assert (shown(log, thread), said()) == (["One two.<done>"], ["Go", "One two."])


def test_a_resumed_graph_streams_again(saver, invoke, log, thread, said):
    model = speaker(["It w", lambda: wait_for(lambda: shown(log, thread)), KeyError()], ["Out."])
    builder = StateGraph(MessagesState).add_node("model", model).add_edge(START, "model")
    with pytest.raises(KeyError):
        invoke(builder.compile(saver()), GO, durability="sync")
    invoke(builder.compile(saver()), None)
    assert (shown(log, thread), said()) == (["It w<drop>", "Out.<done>"], ["Go", "Out."])


def test_a_call_beside_a_reply_is_no_part_of_it(saver, log, thread, config, said):
    called = threading.Event()

    def beside(state):
        wait_for(lambda: shown(log, thread))
        ToolNode([send]).invoke([wish("send", to="a") | {"type": "tool_call"}])
        called.set()

    model = speaker(["One ", lambda: called.wait(PATIENCE), "two."])
    builder = StateGraph(MessagesState).add_node("model", model).add_node(beside)
    builder.add_edge(START, "model").add_edge(START, "beside")
    builder.compile(saver()).invoke(GO, config, durability="sync")
    assert (shown(log, thread), said()) == (["One <drop>"], ["Go", "One two."])
    assert [call["state"] for call in log.calls(thread)] == ["done"]


def test_the_callback_may_belong_to_a_graph_that_streams_messages(saver, log, thread):
    model = Talking(replies=[["One ", "two."]])
    builder = StateGraph(MessagesState).add_edge(START, "model")
    builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph = builder.compile(saver()).with_config(callbacks=[StreamText()])
    config = {"configurable": {"thread_id": thread}}
    pieces = graph.stream(GO, config, stream_mode="messages", durability="sync")
    assert "".join(piece.text for piece, _ in pieces) == "One two."
    assert shown(log, thread) == ["One two.<done>"]


def test_with_no_transcript_there_is_no_text(saver, log, thread, config):
    builder = StateGraph(MessagesState).add_node("model", speaker(["A secret"]))
    builder.add_edge(START, "model").compile(saver(transcript=False)).invoke(GO, config)
    assert "A secret" not in "".join(log.export_run(thread))
