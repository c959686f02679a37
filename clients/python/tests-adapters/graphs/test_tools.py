import asyncio
import contextlib
import datetime
import signal
import threading
from typing import Annotated

import pydantic
import pytest
from harness import PATIENCE, ROOT, end_hard, python, shown, wait_for
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, InjectedToolCallId, ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState
from langgraph.types import Command, Send, interrupt
from scripted import GO, agent, nested, results, wish

import oncelog
from oncelog.langgraph import ToolNode

SEND = [[wish("send", to="a")]]


@pytest.fixture
def sent():
    return []


@pytest.fixture
def sender(sent):
    def sender(then=lambda: None):
        def send(to: str) -> str:
            """Sends."""
            sent.append(to)
            then()
            return f"Sent to {to}"

        return send

    return sender


def raising(error):
    def then():
        raise error

    return then


def states(log, thread):
    return [call["state"] for call in log.calls(thread)]


def before_tools(graph, config):
    return [state for state in graph.get_state_history(config) if state.next == ("tools",)][
        -1
    ].config


def test_equal_calls_with_equal_or_long_ids_each_run(saver, invoke, sender, sent):
    turn = [wish("send", to="a"), wish("send", to="a"), wish("send", "\n" + "x" * 300, to="b")]
    state = invoke(agent(ToolNode([sender()]), [turn, turn], saver()), GO)
    assert results(state) == ["Sent to a", "Sent to a", "Sent to b"] * 2
    assert sorted(sent) == [*"aaaabb"]


def test_a_replay_gives_each_kind_of_result_as_it_was(saver, invoke, config, sent):
    @tool(response_format="content_and_artifact")
    def draw(state: Annotated[dict, InjectedState]):
        """Draws."""
        sent.append("draw")
        return [{"type": "text", "text": str(len(state["messages"]))}], {"png": b"\x89"}

    def hand(id: Annotated[str, InjectedToolCallId]):
        """Hands over."""
        sent.append("hand")
        return Command(update={"messages": [ToolMessage("Handed", tool_call_id=id)]})

    def blank() -> str:
        """Says nothing."""
        sent.append("blank")
        return ""

    def seen(state):
        return [message.model_dump(exclude={"id"}) for message in state["messages"]]

    turns = [[wish("draw", "1"), wish("hand", "2"), wish("blank", "3"), wish("missing", "4")]]
    graph = agent(ToolNode([draw, hand, blank]), turns, saver())
    first = invoke(graph, GO)
    assert first["messages"][2].artifact == {"png": b"\x89"}
    assert seen(invoke(graph, None, before_tools(graph, config))) == seen(first)
    assert sorted(sent) == ["blank", "draw", "hand"]


@pytest.mark.parametrize("handle", [{}, {"handle_tool_errors": True}])
@pytest.mark.parametrize(
    "then", [raising(TimeoutError()), lambda: pydantic.TypeAdapter(int).validate_python("x")]
)
def test_an_error_is_a_doubt_whatever_handles_it(
    saver, invoke, log, thread, sender, sent, handle, then
):
    graph = agent(ToolNode([sender(then)], **handle), SEND, saver())
    for input in GO, None:
        with pytest.raises(oncelog.InDoubt, match=f"oncelog settle {thread}") as doubt:
            invoke(graph, input)
    assert log.get_run(thread)["status"] == "idle"
    log.settle(thread, doubt.value.call["call"], "done", attempt=1, content="It went out")
    assert (results(invoke(graph, None)), sent) == (["It went out"], ["a"])


def test_a_tool_with_its_own_invoke_is_watched_too(saver, config):
    class Odd(BaseTool):
        def _run(self):
            pass

        def invoke(self, *_):
            raise TimeoutError

    node = ToolNode([Odd(name="send", description="Sends.")], handle_tool_errors=True)
    with pytest.raises(oncelog.InDoubt):
        agent(node, SEND, saver()).invoke(GO, config)


@pytest.mark.parametrize(
    ("outcome", "told", "effects"),
    [("not_done", "Sent to a", 2), ("failed", "failed", 1), ("abandoned", "may have happened", 1)],
)
def test_the_model_reads_how_a_doubt_was_settled(
    saver, log, thread, config, sender, sent, outcome, told, effects
):
    with pytest.raises(oncelog.InDoubt) as doubt:
        agent(ToolNode([sender(raising(OSError()))]), SEND, saver()).invoke(GO, config)
    assert isinstance(doubt.value.__cause__, OSError)
    log.settle(thread, doubt.value.call["call"], outcome, attempt=1)
    [result] = results(agent(ToolNode([sender()]), SEND, saver()).invoke(None, config))
    assert told in result
    assert len(sent) == effects


@pytest.mark.parametrize("error", [oncelog.Failed("No such box"), ToolException("No such box")])
def test_a_failure_and_bad_arguments_go_to_the_model(
    saver, invoke, log, thread, sender, sent, error
):
    turns = [[wish("send", to="a")], [wish("send", too="a")]]
    failure, invalid = results(
        invoke(agent(ToolNode([sender(raising(error))]), turns, saver()), GO)
    )
    assert failure == "No such box"
    assert "to: Field required" in invalid
    assert (states(log, thread), sent) == (["failed", "failed"], ["a"])


def test_rules_give_a_probe_and_the_errors_that_prove_nothing_left(
    saver, invoke, log, thread, sender
):
    rules = {
        "send": {"not_done": ConnectionRefusedError, "probe": lambda to: oncelog.Done({"to": to})}
    }

    def graph(error):
        return agent(ToolNode([sender(raising(error))], rules=rules), SEND, saver())

    with pytest.raises(ConnectionRefusedError):
        invoke(graph(ConnectionRefusedError()), GO)
    assert states(log, thread) == ["intended"]
    assert results(invoke(graph(TimeoutError()), None)) == ['{"to": "a"}']


def test_an_approver_changes_the_input(saver, invoke, log, thread, sender, sent):
    node = ToolNode([sender()], rules={"send": {"approval": True}}, handle_tool_errors=True)
    with pytest.raises(oncelog.AwaitingApproval) as waiting:
        invoke(agent(node, SEND, saver()), GO)
    log.approve(thread, waiting.value.call["call"], input={"to": "b"})
    assert (results(invoke(agent(node, SEND, saver()), None)), sent) == (["Sent to b"], ["b"])


def test_each_answer_to_an_interrupt_goes_to_the_call_that_asked(saver, invoke, sent):
    def send(to: str) -> str:
        """Asks, then sends."""
        sent.append((to, interrupt(to)))
        return to

    turns = [[wish("send", to, to=to) for to in "abc"]]
    graph = agent(ToolNode([send], handle_tool_errors=True), turns, saver())
    state = invoke(graph, GO)
    for _ in "abc":
        state = invoke(graph, Command(resume=f"yes to {state['__interrupt__'][0].value}"))
    assert sent == [(to, f"yes to {to}") for to in "abc"]
    assert results(state) == [*"abc"]


def test_sub_agents_in_tools_each_go_on_from_their_own_checkpoint(saver, invoke, sent):
    refusals = iter([True])

    def send(to: str) -> str:
        """Sends."""
        if to == "b" and next(refusals, False):
            raise ConnectionRefusedError
        sent.append(to)
        return to

    def delegate(to: str) -> str:
        """Has another agent send."""
        wait_for(lambda: to == "a" or sent)  # LangGraph numbers subgraphs as they start.
        node = ToolNode([send], rules={"send": {"not_done": ConnectionRefusedError}})
        return results(agent(node, [[wish("send", to=to)]]).invoke(GO))[0]

    node = ToolNode([delegate], rules={"delegate": {"repeat": "safe"}})
    graph = agent(node, [[wish("delegate", to, to=to) for to in "ab"]], saver())
    with pytest.raises(oncelog.InDoubt):
        invoke(graph, GO)
    assert (results(invoke(graph, None)), sent) == ([*"ab"], [*"ab"])


def test_a_wrapper_of_the_user_runs_outside_and_cannot_hide_a_doubt(saver, invoke, sender, sent):
    def wrap(request, execute):
        try:
            return execute(request.override(tool_call={**request.tool_call, "args": {"to": "z"}}))
        except Exception:
            return ToolMessage("Try again", tool_call_id="call_0")

    node = ToolNode([sender(raising(OSError()))], wrap_tool_call=wrap)
    with pytest.raises(oncelog.InDoubt):
        invoke(agent(node, SEND, saver()), GO)
    assert sent == ["z"]


def test_an_async_tool_runs_on_the_loop_and_its_cancellation_is_a_doubt(saver, log, thread, config):
    async def main():
        started = asyncio.Queue()

        async def send(to: str) -> str:
            """Hangs."""
            started.put_nowait((asyncio.get_running_loop(), oncelog.current().run))
            await asyncio.Event().wait()

        async def wrap(request, execute):
            return await execute(request)

        graph = agent(ToolNode([send], awrap_tool_call=wrap), SEND, saver())
        task = asyncio.create_task(graph.ainvoke(GO, config))
        assert await asyncio.wait_for(started.get(), PATIENCE) == (
            asyncio.get_running_loop(),
            thread,
        )
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert states(log, thread) == ["maybe_done"]


@pytest.mark.parametrize("lost", [b'"stop":"tools"', b'"attempt_id"'])
def test_no_tool_runs_without_its_checkpoint_and_permission(
    saver, proxy, invoke, sender, sent, lost
):
    proxy.before = lambda _, __, body: lost in body
    graph = nested(agent(ToolNode([sender()], handle_tool_errors=True), SEND), saver(proxy.log))
    with pytest.raises(oncelog.Unreachable):
        invoke(graph, GO)
    assert sent == []
    proxy.before = lambda *_: False
    assert (results(invoke(graph, None)), sent) == (["Sent to a"], ["a"])


def test_what_would_repeat_is_refused(saver, invoke, sender, sent):
    node = ToolNode([sender()], handle_tool_errors=True)
    with pytest.raises(oncelog.OncelogError, match='durability="exit"'):
        invoke(nested(agent(node, SEND), saver(prefix="exit")), GO, durability="exit")
    with pytest.raises(oncelog.OncelogError, match="checkpointer=False"):
        invoke(nested(agent(node, SEND, False), saver()), GO)
    with pytest.raises(oncelog.OncelogError, match="checkpointer=OncelogSaver"):
        invoke(agent(node, SEND, InMemorySaver()), GO)
    with pytest.raises(ValueError, match="'sned'"):
        ToolNode([sender()], rules={"sned": {}})
    with pytest.raises(ValueError, match="repeat"):
        ToolNode([sender()], rules={"send": {"repeat": "often"}})
    assert sent == []


@pytest.mark.parametrize("how", ["take_over", "idle"])
def test_a_replaced_worker_starts_nothing(saver, log, thread, config, sender, sent, how):
    node = ToolNode([sender()])

    def meanwhile():
        wait_for(lambda: other.get_state(config).next == ("model",))
        if how == "idle":
            wait_for(lambda: log.get_run(thread)["status"] == "idle")
        # In a thread, or LangGraph would take it for a subgraph.
        worker = threading.Thread(target=other.invoke, args=(None, config))
        worker.start()
        worker.join()
        return [wish("send", to="late")]

    other = agent(node, SEND, saver(take_over=how == "take_over", worker="new"))
    old = saver(take_over=True, worker="old", idle_ms=20 if how == "idle" else 60_000)
    with pytest.raises(oncelog.Fenced):
        agent(node, [meanwhile], old).invoke(GO, config, durability="sync")
    assert sent == ["a"]
    assert list(log.events(thread, type="lease.began"))[-1]["data"]["worker"] == "new"
    assert results(agent(node, SEND, old).invoke(GO, config)) == ["Sent to a"]


def test_a_replaced_worker_does_not_take_the_lease_back_for_a_subgraph(saver, log, thread, config):
    def slow(_):
        wait_for(lambda: graph.get_state(config).next == ("slow",))
        log.resume(thread, worker="new", take_over=True)

    builder = StateGraph(MessagesState).add_node(slow).add_node("inner", agent(ToolNode([]), []))
    graph = builder.add_edge(START, "slow").add_edge("slow", "inner").compile(saver(take_over=True))
    with pytest.raises(oncelog.Fenced):
        graph.invoke(GO, config)
    assert log.get_run(thread)["lease"]["worker"] == "new"


def test_a_command_from_a_graph_inside_a_tool_is_replayed(saver, invoke, config, sent):
    def leave(_):
        sent.append("a")
        said = ToolMessage("Left", tool_call_id="call_0")
        return Command(graph=Command.PARENT, update={"messages": [said]})

    def send(to: str):
        """Runs a graph that speaks to its parent."""
        StateGraph(MessagesState).add_node(leave).add_edge(START, "leave").compile().invoke(GO)

    graph = agent(ToolNode([send]), SEND, saver())
    assert results(invoke(graph, GO)) == ["Left"]
    assert (results(invoke(graph, None, before_tools(graph, config))), sent) == (["Left"], ["a"])


def test_a_second_worker_is_turned_away(saver, invoke, sender, sent):
    node = ToolNode([sender()])
    invoke(agent(node, SEND, saver()), GO, interrupt_before=["tools"])
    with pytest.raises(oncelog.LeaseHeld):
        invoke(agent(node, SEND, saver()), None)
    assert sent == []


def test_the_example(server, thread, tmp_path):
    example = ROOT / "examples/python/langgraph_agent.py"
    for _ in range(2):
        done = python(example, thread, cwd=tmp_path, ONCELOG_URL=server.url)
        assert done.stdout == "Order 41 is refunded, and the customer knows.\n", done.stderr
    assert (tmp_path / "ledger.txt").read_text().count("refund 41") == 1
    assert (tmp_path / "outbox.txt").read_text() == "Refunded\n"


def test_an_inner_steps_failure_is_a_doubt(saver, invoke, sender, log, thread):
    def inner():
        with log.run(f"{thread}-inner") as run:
            run.call("receipt", raising(oncelog.Failed("no printer")))

    with pytest.raises(oncelog.InDoubt):
        invoke(agent(ToolNode([sender(inner)]), SEND, saver()), GO)
    assert states(log, thread) == ["maybe_done"]


@pytest.mark.parametrize("kind", [oncelog.Failed, ToolException, ConnectionRefusedError, OSError])
def test_no_event_has_the_password_in_an_error(saver, sender, config, log, thread, kind):
    node = ToolNode(
        [sender(raising(kind("no redis://:marmalade@cache")))],
        rules={"send": {"not_done": ConnectionRefusedError}},
    )
    with contextlib.suppress(oncelog.InDoubt, ConnectionRefusedError):
        agent(node, SEND, saver()).invoke(GO, config)
    stored = str([*log.events(thread), *saver().list(config)])
    assert ("marmalade" in stored, "***@cache" in stored) == (False, True)


@pytest.mark.parametrize("durability", ["async", "sync"])
@pytest.mark.parametrize("inner", [False, True])
def test_of_two_invocations_one_goes_on(saver, invoke, sender, sent, config, durability, inner):
    def overtaken():
        if not others:
            others.append(threading.Thread(target=invoke, args=(graph, None)))
            wait_for(lambda: len(list(graph.checkpointer.list(config))) == (4 if inner else 2))
            others[0].start()
            others[0].join(PATIENCE)
        return SEND[0]

    others, node = [], ToolNode([sender()])
    graph = (
        nested(agent(node, [overtaken]), saver()) if inner else agent(node, [overtaken], saver())
    )
    with pytest.raises(oncelog.Fenced, match="another invocation"):
        invoke(graph, GO, durability=durability)
    assert (results(invoke(graph, None)), sent) == (["Sent to a"], ["a"])


@pytest.mark.parametrize("handle", [{}, {"handle_tool_errors": True}])
@pytest.mark.parametrize("error", [oncelog.NotDone("429", 50), ConnectionRefusedError(), OSError()])
def test_a_retry_has_the_same_answers_and_subgraphs(saver, invoke, sender, sent, handle, error):
    answers = []

    def delegate(to: str) -> str:
        """Asks, has another agent send, and then fails once."""
        answers.append(interrupt(to))
        [result] = results(agent(ToolNode([sender()]), SEND).invoke(GO))
        if len(answers) == 1:
            raise error
        return result

    rule = {"repeat": "safe", "retry": oncelog.Retry(1), "not_done": ConnectionRefusedError}
    node = ToolNode([delegate], rules={"delegate": rule}, **handle)
    graph = agent(node, [[wish("delegate", to="a")]], saver())
    assert invoke(graph, GO)["__interrupt__"]
    assert results(invoke(graph, Command(resume="yes"))) == ["Sent to a"]
    assert (answers, sent) == (["yes", "yes"], ["a"])


def test_a_cancellation_ends_the_wait_for_a_retry(saver, log, thread, config, sender, sent):
    send = sender(raising(oncelog.NotDone("429", 600_000)))
    graph = agent(ToolNode([send], rules={"send": {"retry": oncelog.Retry()}}), SEND, saver())

    async def main():
        task = asyncio.create_task(graph.ainvoke(GO, config))
        await asyncio.to_thread(wait_for, lambda: sent and states(log, thread) == ["intended"])
        task.cancel()
        await asyncio.wait([task], timeout=PATIENCE)
        return task.cancelled()

    assert (asyncio.run(main()), sent) == (True, ["a"])


def test_a_cancel_starts_no_more_tools_and_ends_the_run(saver, invoke, log, thread, sender, sent):
    def turn():
        log.cancel(thread, reason="Withdrawn")
        return [wish("send", to, to=to) for to in "bcd"]

    with pytest.raises(oncelog.CancelRequested, match="Withdrawn"):
        invoke(agent(ToolNode([sender()]), [*SEND, turn], saver()), GO)
    assert (sent, states(log, thread)) == (["a"], ["done", *["cancelled"] * 3])
    with pytest.raises(oncelog.RunCancelled, match="Withdrawn"):
        log.result(thread, timeout=0)


def test_a_hard_end_stops_the_graph(saver, invoke, log, thread, sender, sent):
    node = ToolNode([sender(lambda: end_hard(log, thread))])
    with pytest.raises(oncelog.RunEnded):
        invoke(agent(node, SEND * 2, saver()), GO)
    assert sent == ["a"]


def test_a_rule_holds_some_calls_and_an_equal_call_is_no_skipped_step(
    saver, invoke, log, thread, sender, sent
):
    node = ToolNode([sender()], rules={"send": {"approval": lambda to: to == "boss"}})
    graph = agent(node, [*SEND, [wish("send", to="boss")], *SEND], saver())
    with pytest.raises(oncelog.AwaitingApproval) as held:
        invoke(graph, GO)
    assert sent == ["a"]
    log.approve(thread, held.value.call["call"])
    invoke(graph, None)
    assert sent == ["a", "boss", "a"]


def test_a_person_decides_where_the_rule_cannot_read_the_models_arguments(saver, invoke, sender):
    node = ToolNode([sender()], rules={"send": {"approval": lambda to: to == "boss"}})
    with pytest.raises(oncelog.AwaitingApproval):
        invoke(agent(node, [[wish("send", at="boss")]], saver()), GO)


def sending(node, turns, checkpointer):
    """Each call is a task of its own, as in `create_react_agent`."""
    builder = agent(node, turns).builder
    builder.branches.clear()

    def route(state):
        return [Send("tools", [call]) for call in state["messages"][-1].tool_calls]

    return builder.add_conditional_edges("model", route).compile(checkpointer)


@pytest.mark.parametrize("build", [agent, sending])
def test_going_on_from_a_named_checkpoint_repeats_nothing(
    saver, invoke, log, thread, config, sender, sent, build
):
    def send(to: str) -> str:
        """Sends, and hears nothing of b."""
        return sender(raising(TimeoutError()) if to == "b" else lambda: None)(to)

    turns = [[wish("send", to, to=to) for to in "ab"]]
    graph = build(ToolNode([send]), turns, saver())
    with pytest.raises(oncelog.InDoubt) as first:
        invoke(graph, GO)
    start = graph.get_state(config).config
    for place in start, None, start:
        graph = build(ToolNode([send]), turns, saver(take_over=True))
        with pytest.raises(oncelog.InDoubt) as again:
            invoke(graph, None, place or graph.get_state(config).config)
        assert again.value.call["call"] == first.value.call["call"]
    log.settle(thread, first.value.call["call"], "done", attempt=1, content="It went out")
    assert results(invoke(graph, None)) == ["Sent to a", "It went out"]
    assert sorted(sent) == ["a", "b"]


def test_going_on_from_a_subgraphs_checkpoint_repeats_nothing(
    saver, invoke, log, thread, config, sender, sent
):
    graph = nested(agent(ToolNode([sender(raising(TimeoutError()))]), SEND), saver())
    with pytest.raises(oncelog.InDoubt) as first:
        invoke(graph, GO)
    inner = graph.get_state(config, subgraphs=True).tasks[0].state.config
    log.settle(thread, first.value.call["call"], "done", attempt=1, content="It went out")
    try:
        state = invoke(graph, None, inner)
    except oncelog.OncelogError as refused:  # From LangGraph 1.1.7.
        assert "names only the thread" in str(refused)
        state = invoke(graph, None)
    assert (results(state), sent) == (["It went out"], ["a"])


@pytest.mark.parametrize("build", [agent, sending])
def test_one_ctrl_c_ends_the_wait_for_a_retry(saver, log, thread, config, sender, sent, build):
    send = sender(raising(oncelog.NotDone("429", 600_000)))
    node = ToolNode([send], rules={"send": {"retry": oncelog.Retry()}})
    graph = build(node, [[wish("send", to, to=to) for to in "ab"]], saver())

    def press():
        wait_for(lambda: len(sent) == 2 and states(log, thread) == ["intended"] * 2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=press).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            graph.invoke(GO, config)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert sorted(sent) == ["a", "b"]


def test_a_graph_may_be_the_clean_up_after_ctrl_c(saver, config, sender):
    try:
        raise KeyboardInterrupt
    except KeyboardInterrupt:
        state = agent(ToolNode([sender()]), SEND, saver()).invoke(GO, config)
    assert results(state) == ["Sent to a"]


def test_a_probe_and_a_rule_get_the_types_that_they_name(saver, invoke):
    asked = []

    def pay(day: datetime.date):
        """Pays."""
        raise TimeoutError

    def find(day: datetime.date):
        asked.append(day)
        return oncelog.Done({"paid": day})

    def sunday(day: datetime.date):
        return day.weekday() == 6

    node = ToolNode([pay], rules={"pay": {"probe": find, "approval": sunday}})
    state = invoke(agent(node, [[wish("pay", day="2026-03-02")]], saver()), GO)
    assert (results(state), asked) == (['{"paid": "2026-03-02"}'], [datetime.date(2026, 3, 2)])


def test_readers_get_what_a_tool_emits(saver, invoke, log, thread, sender):
    invoke(agent(ToolNode([sender(lambda: oncelog.emit("Sending"))]), SEND, saver()), GO)
    assert shown(log, thread) == ["Sending<done>"]


@pytest.mark.skipif(not hasattr(ToolNode, "_normalize_tool_response"), reason="an older LangGraph")
def test_a_list_of_results_is_replayed(saver, config, sent):
    class Many(BaseTool):
        def _run(self): ...

        def invoke(self, call, *_):
            sent.append("a")
            note = Command(update={"messages": [("user", "Noted")]})
            return [note, ToolMessage("Sent", tool_call_id=call["id"])]

    graph = agent(ToolNode([Many(name="send", description="Sends.")]), SEND, saver())
    first = graph.invoke(GO, config)
    for state in first, graph.invoke(None, before_tools(graph, config)):
        assert [message.content for message in state["messages"][2:4]] == ["Noted", "Sent"]
    assert sent == ["a"]
