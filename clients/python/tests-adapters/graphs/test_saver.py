import asyncio
import datetime
import json
import operator
import random
import threading
import time
from typing import Annotated, TypedDict

import pytest
from harness import PATIENCE, Server, wait_for
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import create_react_agent
from langgraph.types import Command, Send, interrupt
from scripted import GO, agent, nested, wish

import oncelog
from oncelog.langgraph import OncelogSaver, ToolNode

VALUES = [
    None,
    b"\x00\xff",
    "",
    [],
    [1.5, True],
    [[1], ["a", None], []],
    {"b": ["x"], "a": {"c": 1}},
    {1: ["not a string key"]},
    {"a", "b"},
    datetime.date(2027, 1, 2),
    [Send("node", {"messages": [HumanMessage("é😀", id="sent")]})],
]


def echo(text: str) -> str:
    """Echoes."""
    return text


class Async:
    """A saver's async methods under the plain names."""

    def __init__(self, saver):
        self.saver = saver

    def __getattr__(self, name):
        return lambda *args: asyncio.run(getattr(self.saver, f"a{name}")(*args))

    def list(self, config, **options):
        async def gather():
            return [saved async for saved in self.saver.alist(config, **options)]

        return asyncio.run(gather())


@pytest.mark.parametrize(("seed", "face"), [(1, lambda saver: saver), (2, Async)])
def test_agrees_with_the_memory_saver_when_reopened_and_after_a_restart(tmp_path, seed, face):
    rng, oracle, made = random.Random(seed), InMemorySaver(), []
    server = Server(tmp_path)
    log = oncelog.Client(server.url)

    def both(method, *args, **options):
        with OncelogSaver(log, prefix="p/") as saver:
            ours = getattr(face(saver), method)(*args, **options)
            theirs = getattr(oracle, method)(*args, **options)
            if method == "list":
                ours, theirs = list(ours), list(theirs)
                if args[0] is None:  # The order of threads is not defined.
                    for found in ours, theirs:
                        found.sort(key=lambda saved: saved.checkpoint["id"])
        assert ours == theirs
        return ours

    def put(step):
        start = {"thread_id": "ab"[step % 2], "checkpoint_ns": "sub:1" if step > 1 else ""}
        config = {"configurable": start} if step < 4 else rng.choice(made[-5:])
        parent = oracle.get(config) if "checkpoint_id" in config["configurable"] else None
        checkpoint = empty_checkpoint()
        values = checkpoint["channel_values"] = parent["channel_values"] if parent else {}
        versions = checkpoint["channel_versions"] = parent["channel_versions"] if parent else {}
        new = {}
        for channel in rng.sample(["messages", "messages", "x", "y"], 2):
            new[channel] = versions[channel] = oracle.get_next_version(versions.get(channel), None)
            if channel == "messages":
                old = values.get(channel, [])
                old = rng.choice([old, old, old[1:], old[:-1], old[::-1]])
                values[channel] = [*old, AIMessage(f"m{step}", id=f"m{step}")]
            elif rng.random() < 0.2:
                values.pop(channel, None)
            else:
                values[channel] = VALUES[step % len(VALUES)]
        made.append(both("put", config, checkpoint, {"step": step, "odd": step % 2}, new))

    def compare():
        for config in made[::4]:
            both("get_tuple", config)
        for thread in "abc":
            whole = {"configurable": {"thread_id": thread}}
            both("get_tuple", whole)
            both("list", whole, filter={"odd": 1}, limit=3)
            both("list", whole, before=made[len(made) // 2])
            both("list", whole, limit=0)
            both("list", {"configurable": {"thread_id": thread, "checkpoint_ns": "sub:1"}})
        both("list", made[-1])
        return both("list", None)

    try:
        for step in range(33):
            put(step)
            channels = rng.sample(["x", "y", "__error__", "__interrupt__"], 2)
            writes = [(channel, rng.choice(VALUES)) for channel in channels]
            both("put_writes", rng.choice(made[-2:]), writes, rng.choice(["t1", "t2"]))
        assert len(compare()) == 33
        server.kill()
        server.start()
        assert len(compare()) == 33
        for thread in "aac":
            both("delete_thread", thread)
        assert 0 < len(compare()) < 33
        both(
            "put",
            {"configurable": {"thread_id": "a", "checkpoint_ns": ""}},
            empty_checkpoint(),
            {},
            {},
        )
        assert len(both("list", {"configurable": {"thread_id": "a"}})) == 1
    finally:
        log.close()
        server.kill()


class Notes(TypedDict):
    notes: Annotated[list, operator.add]


def asking(checkpointer):
    inner = StateGraph(Notes).add_node("ask", lambda _: {"notes": [interrupt("Well?")]})
    builder = StateGraph(Notes).add_node("fan", lambda n: {"notes": [n]})
    builder.add_node("inner", inner.add_edge(START, "ask").compile())
    builder.add_conditional_edges(START, lambda _: [Send("fan", "a"), Send("fan", "b")])
    return builder.add_edge("fan", "inner").compile(checkpointer)


def test_interrupts_updates_and_time_travel_go_as_with_the_memory_saver(saver, invoke, config):
    def story(opened):
        invoke(asking(opened()), {"notes": ["start"]})
        paused = asking(opened()).get_state(config)
        said = [invoke(asking(opened()), Command(resume="yes"))]
        fork = asking(opened()).update_state(paused.config, {"notes": ["fork"]}, as_node="fan")
        invoke(asking(opened()), None, fork)
        said.append(invoke(asking(opened()), Command(resume="no")))
        said.append(invoke(asking(opened()), None, paused.config)["notes"])
        history = asking(opened()).get_state_history(config)
        return said, [(state.values, state.next, state.metadata["step"]) for state in history]

    memory = InMemorySaver()
    expected = story(lambda: memory)
    assert [said["notes"][-1] for said in expected[0][:2]] == ["yes", "no"]
    assert story(saver) == expected


@pytest.mark.filterwarnings("ignore:create_react_agent has been moved")
@pytest.mark.parametrize("kind", ["graph", "prebuilt"])
def test_ten_times_the_steps_take_ten_times_the_bytes(saver, log, thread, kind):
    class Model(GenericFakeChatModel):
        def bind_tools(self, *_, **__):
            return self

    def size(steps):
        turns = [[wish("echo", f"c{n}", text=f"{n:0500}")] for n in range(steps)]
        graph = agent(ToolNode([echo]), turns, saver())
        if kind == "prebuilt":  # It sends the whole state along with each call.
            script = iter([*(AIMessage("", tool_calls=calls) for calls in turns), "End"])
            graph = create_react_agent(
                Model(messages=script), ToolNode([echo]), checkpointer=saver()
            )
        run = f"{thread}-{steps}"
        state = graph.invoke(GO, {"configurable": {"thread_id": run}, "recursion_limit": 200})
        assert len(state["messages"]) == 2 * steps + 2
        return sum(len(json.dumps(event["data"])) for event in log.events(run))

    ratio = size(30) / size(3)
    print(f"{kind}: {ratio:.1f} times the bytes")
    assert 7 < ratio < 11


def test_shows_as_an_ordinary_run(saver, log, thread, invoke):
    inner = agent(ToolNode([echo]), [[wish("echo", text="Hi")]])
    invoke(nested(inner, saver(labels={"team": "desk"})), GO)
    invoke(nested(inner, saver(labels={"team": "desk"})), {"messages": [("user", "More")]})
    view = log.get_run(thread)
    assert view["labels"] == {"team": "desk", "framework": "langgraph-python"}
    assert (view["status"], view["cursor"]["next"]) == ("idle", "idle")
    assert [view["usage"][count] for count in ("input", "cache_read", "output")] == [21, 9, 6]
    texts = [message["content"][0]["text"] for message in log.transcript(thread)["messages"]]
    assert texts == ["Go", "Turn 0", "Turn 1", "More", "Turn 2"]
    [call] = log.calls(thread)
    assert (call["tool"], call["input"], call["content"]) == ("echo", {"text": "Hi"}, "Hi")
    assert "value" not in call


def test_a_subgraphs_turn_does_not_overtake_the_users_message(saver, log, thread, config):
    slow, spoke = saver(), threading.Event()

    def put(config, *rest):
        if not config["configurable"]["checkpoint_ns"] and spoke.wait(PATIENCE):
            time.sleep(0.1)  # The subgraph's checkpoints get their chance.
        return type(slow).put(slow, config, *rest)

    slow.put = put
    nested(agent(ToolNode([echo]), [lambda: spoke.set() or []]), slow).invoke(GO, config)
    texts = [message["content"][0]["text"] for message in log.transcript(thread)["messages"]]
    assert texts == ["Go", "Turn 0"]


@pytest.mark.parametrize("transcript", [True, False])
def test_takes_a_history_that_is_longer_than_a_batch(saver, log, thread, config, transcript):
    old = [kind(f"Old {n}") for n in range(300) for kind in (HumanMessage, AIMessage)]
    agent(ToolNode([]), [], saver(transcript=transcript)).invoke({"messages": old}, config)
    assert len(log.transcript(thread)["messages"]) == (601 if transcript else 0)


def test_an_idle_lease_is_given_back(saver, log, thread, config):
    graph = agent(ToolNode([echo]), [[wish("echo", text="Hi")]], saver(idle_ms=50))
    graph.invoke(GO, config, interrupt_before=["tools"])
    wait_for(lambda: log.get_run(thread)["status"] == "idle")
    assert len(graph.invoke(None, config)["messages"]) == 4


def test_two_savers_take_turns_and_notice_an_erasure(saver, thread, config):
    one, two = (agent(ToolNode([]), [], saver()) for _ in range(2))
    sizes = [len(graph.invoke(GO, config)["messages"]) for graph in (one, two, one, two)]
    assert sizes == [2, 4, 6, 8]
    two.checkpointer.delete_thread(thread)
    assert [len(graph.invoke(GO, config)["messages"]) for graph in (two, one)] == [2, 4]


def test_no_checkpoint_is_stored_on_top_of_one_that_failed(saver, proxy, config):
    failures = iter([True])
    proxy.before = lambda _, __, body: b'"user.message"' in body and next(failures, False)
    graph = agent(ToolNode([]), [], saver(proxy.log))
    with pytest.raises(oncelog.Unreachable):
        graph.invoke(GO, config)
    assert [state.metadata["step"] for state in graph.get_state_history(config)] == [-1]
    assert [message.content for message in graph.invoke(None, config)["messages"]] == [
        "Go",
        "Turn 0",
    ]


def test_bad_use_is_named(saver, log, thread, config):
    with pytest.raises(TypeError, match="also for an async graph"):
        OncelogSaver("http://127.0.0.1:1")
    with pytest.raises(ValueError, match="thread_id"):
        saver().get_tuple({})
    with log.run(thread) as run:
        run.end()
    with pytest.raises(oncelog.RunEnded):
        agent(ToolNode([]), [], saver()).invoke(GO, config)
