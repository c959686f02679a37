"""The adapter with the real SDK, in this process. Each `go` is a new client and a new lease."""

import asyncio
import dataclasses
import datetime

import agents
import pytest
from agents import Agent, RunConfig, SQLiteSession, UserError, function_tool
from agents.mcp import MCPServer
from harness import Server, end_hard
from mcp import types
from scripted import Scripted, agent_of, both_ways, call, finish, say, seen

import oncelog
from oncelog.openai_agents import DurableRunner, rules


@both_ways
def test_a_replay_is_what_the_sdk_alone_gives(go, make, made, streamed):
    thought = {"type": "reasoning", "id": "r1", "summary": [], "encrypted_content": "secret"}
    refusal = say("") | {"content": [{"type": "refusal", "refusal": "No."}]}
    turns = (
        [thought, say("Ünï."), call("make", what="a") | {"id": "fc1", "provider_data": {"x": 1}}],
        [refusal, call("make", "c2", raw='{"what":"b"}')],
    )
    plain = asyncio.run(finish(agents.Runner, streamed, agent_of([make], *turns), "Go."))
    made.clear()
    first = go(agent_of([make], *turns), streamed=streamed)
    silent = agent_of([make])
    for result in first, go(silent, streamed=streamed), go(silent, streamed=not streamed):
        assert result.to_input_list() == plain.to_input_list()
        assert result.context_wrapper.usage == plain.context_wrapper.usage
        assert (result.final_output, result.last_response_id) == ("Done.", "resp_1")
    assert (made, silent.model.inputs) == (["a", "b"], [])


def test_the_log_has_an_ordinary_run(go, make, reader, run_id):
    go(agent_of([make], [call("make", what="a")], instructions="Be brief."))
    transcript, view = reader.transcript(run_id), reader.get_run(run_id)
    assert [(m["role"], m["content"][0].get("text")) for m in transcript["messages"]] == [
        ("user", "Go."),
        ("assistant", None),
        ("tool", "made a"),
        ("assistant", "Done."),
    ]
    assert transcript["messages"][2]["call"] == "turn:task:1:c1"
    assert (view["agent"]["system"], view["agent"]["tools"][0]["name"]) == ("Be brief.", "make")
    assert [view["usage"][count] for count in ("input", "cache_read", "output")] == [12, 8, 6]
    assert view["cursor"]["next"] == "idle"
    assert "".join(reader.export_run(run_id)).count("Done.") == 1


def test_a_replayed_stream_has_the_text_and_the_calls(go, within, make):
    go(agent_of([make], [call("make", what="a")]))

    async def body(run):
        result = DurableRunner(run).run_streamed(agent_of([make]), "Go.")
        return [event async for event in result.stream_events()]

    events = within(body)
    raw = [event.data for event in events if event.type == "raw_response_event"]
    assert [data.delta for data in raw if data.type == "response.output_text.delta"] == ["Done."]
    names = [event.name for event in events if event.type == "run_item_stream_event"]
    assert names == ["tool_called", "tool_output", "message_output_created"]


@pytest.mark.parametrize("last", ["c1", "c2"])
def test_calls_that_share_an_id_run_as_with_the_sdk_alone(go, make, made, states, last):
    """An older SDK makes each call. A newer one merges equal ones, and refuses a used id."""
    turn = [call("make", what="a"), call("make", what="a"), call("make", "\n", what="b")]

    def outcome(run):
        try:
            return run(agent_of([make], turn, [call("make", last, what="c")])).to_input_list()
        except agents.ModelBehaviorError as error:
            return str(error)

    plain = outcome(lambda agent: asyncio.run(agents.Runner.run(agent, "Go.")))
    expected = sorted(made)
    assert {"a", "b"} <= {*expected}
    made.clear()
    assert [outcome(go), outcome(go)] == [plain, plain]
    assert (sorted(made), states().count("done")) == (expected, len(expected))


@both_ways
def test_an_error_is_a_doubt_and_spares_the_other_calls(go, reader, run_id, states, streamed):
    tries = []

    @function_tool
    async def pay() -> str:
        tries.append("pay")
        raise TimeoutError("no reply")

    @function_tool
    async def slow() -> str:
        while states()[0] != "maybe_done":
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.1)
        return "slow"

    agent = agent_of([pay, slow], [call("pay"), call("slow", "c2")])
    with pytest.raises(oncelog.InDoubt, match=f"oncelog settle {run_id} turn:task:1:c1") as raised:
        go(agent, streamed=streamed)
    assert isinstance(raised.value.__cause__, TimeoutError)
    assert states() == ["maybe_done", "done"]
    for name in "task", "another":
        with pytest.raises(oncelog.InDoubt):
            go(agent, streamed=streamed, name=name)
    reader.settle(run_id, "turn:task:1:c1", "abandoned", attempt=1)
    go(agent, streamed=streamed)
    assert seen(agent) == ["This call may or may not have happened. Nobody could find out.", "slow"]
    assert tries == ["pay"]


def test_a_time_out_is_a_doubt(go):
    @function_tool(timeout=0.01)
    async def hang() -> str:
        await asyncio.Event().wait()

    with pytest.raises(oncelog.InDoubt) as raised:
        go(agent_of([hang], [call("hang")], tool_use_behavior="stop_on_first_tool"))
    assert isinstance(raised.value.__cause__, agents.ToolTimeoutError)


def test_the_model_reads_failures_and_its_own_mistakes(go, make, made, states):
    @rules(failed=KeyError)
    @function_tool(failure_error_function=lambda context, error: f"Sorry: {error!r}")
    def find() -> str:
        raise KeyError(7)

    @function_tool
    def pay() -> str:
        raise oncelog.Failed("Declined.")

    turn = [call("find"), call("pay", "c2"), call("make", "c3", wrong=1)]
    agent = agent_of([find, pay, make], [*turn, call("make", "c4", "{"), call("make", "c5", "[]")])
    first = go(agent)
    assert seen(agent)[:2] == ["Sorry: KeyError(7)", "Declined."]
    assert "Invalid JSON input for tool make" in seen(agent)[2]
    assert seen(agent)[3:] == ["This call was not made: its arguments are not a JSON object."] * 2
    assert (states(), made) == (["failed"] * 3 + ["cancelled"] * 2, [])
    assert go(agent).to_input_list() == first.to_input_list()


def test_with_no_error_function_a_failure_is_raised(go):
    @function_tool(failure_error_function=None)
    def pay() -> str:
        raise oncelog.Failed("Declined.")

    agent = agent_of([pay], [call("pay")])
    for _ in range(2):
        with pytest.raises(oncelog.Failed, match="Declined"):
            go(agent)


def test_a_keyed_tool_is_repeated_with_its_key(go):
    attempts = []

    @rules(repeat="keyed")
    @function_tool
    def pay() -> str:
        attempts.append(oncelog.current())
        if len(attempts) == 1:
            raise agents.ModelBehaviorError("Invalid JSON input for tool pay")
        return "Paid."

    agent = agent_of([pay], [call("pay")])
    with pytest.raises(oncelog.InDoubt, match="A repeat is harmless"):
        go(agent)
    go(agent)
    assert [(one.key, one.attempt) for one in attempts] == [(attempts[0].key, n) for n in (1, 2)]


@dataclasses.dataclass
class Point:
    x: int


def test_the_model_gets_any_output_as_without_the_adapter(go):
    image = agents.ToolOutputImage(image_url="data:image/png;base64,AA==")
    outputs = [None, "", 0, {"b": 1.0, "a": [None]}, (1, 2), {1: 2}, Point(1), [], image]
    outputs += [[agents.ToolOutputText(text="t"), image], datetime.date(2020, 1, 2), float("nan")]

    @function_tool
    def give(n: int):
        return outputs[n]

    turn = [call("give", f"c{n}", n=n) for n in range(len(outputs))]
    plain = asyncio.run(agents.Runner.run(agent_of([give], turn), "Go."))
    for _ in range(2):
        assert go(agent_of([give], turn)).to_input_list() == plain.to_input_list()


@both_ways
def test_hand_offs_and_the_model_of_the_configuration(go, make, made, states, streamed):
    first, second, third = (Agent(name=name, tools=[make]) for name in ("a", "b", "c"))
    notes = []
    first.handoffs = [agents.handoff(second, on_handoff=lambda context: notes.append(1)), third]
    second.handoffs = [first]
    model = Scripted(
        [call("transfer_to_b"), call("transfer_to_c", "c2")],
        [call("make", "c3", what="x"), call("transfer_to_a", "c4")],
        [say("Done.")],
    )
    for _ in range(2):
        result = go(first, streamed=streamed, run_config=RunConfig(model=model))
        assert result.last_agent.name == "a"
    assert (made, notes, states()) == (["x"], [1, 1], ["done", "cancelled", "done", "done"])
    assert (first.model, first.tools) == (None, [make])


def test_an_agent_as_a_tool_is_one_call(go, make, made, states):
    helper = Agent(name="h", tools=[make]).as_tool("helper", "Helps.")
    turns = [call("helper", input="Help.")], [call("make", what="a")], [say("Ok.")], [say("Done.")]
    config = RunConfig(model=Scripted(*turns))
    for _ in range(2):
        assert go(Agent(name="a", tools=[helper]), run_config=config).final_output == "Done."
    assert (made, states()) == (["a"], ["done"])


def test_an_agent_as_a_tool_that_paused_is_not_done(go, make):
    make.needs_approval = True
    helper = agent_of([make], [call("make", what="a")]).as_tool("helper", "Helps.")
    with pytest.raises(oncelog.InDoubt) as raised:
        go(agent_of([helper], [call("helper", input="Help.")]))
    assert "paused for an approval" in str(raised.value.__cause__)


def test_the_tools_of_an_mcp_server_are_guarded(go, made):
    class Fake(MCPServer):
        name = "fake"
        connect = cleanup = list_prompts = get_prompt = None

        async def list_tools(self, *_):
            return [types.Tool(name="make", inputSchema={"type": "object"})]

        async def call_tool(self, name, arguments):
            made.append(arguments["what"])
            if arguments["what"] == "b":
                raise ConnectionResetError
            return types.CallToolResult(content=[types.TextContent(type="text", text="made")])

    turns = [call("make", what="a")], [call("make", "c2", what="b")]
    agent = agent_of([], *turns, mcp_servers=[Fake()])
    for _ in range(2):
        with pytest.raises(oncelog.InDoubt):
            go(agent)
    assert (made, seen(agent)) == (["a", "b"], [[{"type": "input_text", "text": "made"}]])


@both_ways
def test_the_sdks_approvals(go, within, make, made, states, streamed):
    make.needs_approval = True
    agent = agent_of([make], [call("make", what="a"), call("make", "c2", what="b")])
    stale = go(agent, streamed=streamed).to_state()
    with pytest.raises(UserError, match="not from this open run"):
        go(agent, stale)

    async def body(run):
        paused = await finish(DurableRunner(run), streamed, agent, "Go.")
        state = paused.to_state()
        state.approve(paused.interruptions[0])
        state.reject(paused.interruptions[1])
        return await finish(DurableRunner(run), streamed, agent, state)

    for _ in range(2):
        assert within(body).final_output == "Done."
    assert (made, states()) == (["a"], ["done", "cancelled"])


def test_oncelogs_approvals(go, make, made, reader, run_id):
    turn = [call("make", what="a"), call("make", "c2", what="b")]
    agent = agent_of([rules(approval=True)(make)], turn)
    with pytest.raises(oncelog.AwaitingApproval):
        go(agent)
    reader.approve(run_id, "turn:task:1:c1", input={"what": "z"})
    reader.refuse(run_id, "turn:task:1:c2", reason="Too dear.")
    go(agent)
    assert (made, seen(agent)[0]) == (["z"], "made z")
    assert "Too dear." in seen(agent)[1]


def test_a_new_exchange_cancels_what_an_old_one_never_started(go, make, made, states):
    agent = agent_of([rules(approval=True)(make)], [call("make", what="a")])
    with pytest.raises(oncelog.AwaitingApproval):
        go(agent)
    go(agent, "Never mind.", name="next")
    assert (made, states()) == ([], ["cancelled"])


def test_once_holds_across_exchanges(go, make, made, run_id):
    tool = rules(once=lambda what: f"{run_id}:{what}")(make)
    for name in "one", "two":
        agent = agent_of([tool], [call("make", what="a")])
        go(agent, name=name)
        assert (made, seen(agent)) == (["a"], ["made a"])


@both_ways
def test_a_failed_request_is_made_again(within, make, made, streamed):
    agent = agent_of([make], [call("make", what="a")], ConnectionError("overloaded"))

    async def body(run):
        with pytest.raises(ConnectionError):
            await finish(DurableRunner(run), streamed, agent, "Go.")
        return await finish(DurableRunner(run), streamed, agent, "Go.")

    assert (within(body).final_output, made) == ("Done.", ["a"])


def test_a_conversation_by_input_lists(go, make, made, reader, run_id):
    for _ in range(2):
        agent = agent_of([make], [say("Hello.")], [call("make", what="a")])
        first = go(agent, "Hi.", name="1")
        more = {"role": "user", "content": [{"type": "input_text", "text": "Make a."}]}
        assert (
            go(first.last_agent, [*first.to_input_list(), more], name="2").final_output == "Done."
        )
    said = [event["data"]["content"] for event in reader.events(run_id, type="user.message")]
    assert (said, made) == (["Hi.", "Make a."], ["a"])


@pytest.mark.parametrize("limit", [None, 1])
def test_a_conversation_in_a_session(go, limit):
    session = SQLiteSession("s", session_settings=agents.SessionSettings(limit=limit))
    agent = agent_of([], [say("Hello.")], ConnectionError())
    go(agent, "Hi.", name="1", session=session)
    with pytest.raises(ConnectionError):
        go(agent, "More.", name="2", session=session)
    go(agent, "Hi.", name="1", session=session)
    go(agent, "More.", name="2", session=session)
    assert agent.model.inputs[2] == agent.model.inputs[1]
    assert len(agent.model.inputs[2]) == (2 if limit else 3)
    assert [item["role"] for item in asyncio.run(session.get_items(9))] == ["user", "assistant"] * 2
    session.close()


def test_an_ended_run_replays(go, within, make, made):
    go(agent_of([make], [call("make", what="a")]))
    within(lambda run: run.end())
    assert (go(agent_of([make])).final_output, made) == ("Done.", ["a"])
    with pytest.raises(oncelog.RunEnded):
        go(agent_of([make]), name="more")


class Before(agents.RunHooks):
    """Does something between a response and each of its tools."""

    def __init__(self, action):
        self.action = action

    async def on_tool_start(self, *_):
        self.action()


@both_ways
def test_a_replaced_worker_calls_no_tool(go, make, made, reader, run_id, streamed):
    agent = agent_of([make], [call("make", what="a")])
    hooks = Before(lambda: reader.resume(run_id, worker="other", take_over=True))
    with pytest.raises(oncelog.Fenced):
        go(agent, streamed=streamed, hooks=hooks)
    assert made == []
    assert (go(agent).final_output, made) == ("Done.", ["a"])


@pytest.fixture
def own(tmp_path):
    server = Server(tmp_path)
    yield server
    server.kill()


@both_ways
def test_restarts_of_the_server(within, own, made, streamed):
    def restart():
        own.kill()
        own.start()

    @function_tool
    def make(what: str) -> str:
        made.append(what)
        restart()
        return f"made {what}"

    def go(agent):
        options = {"hooks": Before(restart)}
        return within(
            lambda r: finish(DurableRunner(r), streamed, agent, "Go.", **options), own.url
        )

    first = go(agent_of([make], [call("make", what="a")]))
    restart()
    assert go(Agent(name="a", tools=[make], model=Scripted())).to_input_list() == (
        first.to_input_list()
    )
    assert (first.final_output, made) == ("Done.", ["a"])


def test_with_the_server_down_no_tool_is_called(within, own, make, made):
    agent = agent_of([make], [call("make", what="a")])
    with pytest.raises(oncelog.Unreachable):
        hooks = Before(own.kill)
        within(lambda run: DurableRunner(run).run(agent, "Go.", hooks=hooks), own.url, resend_for=0)
    assert made == []
    own.start()
    within(lambda run: DurableRunner(run).run(agent, "Go."), own.url)
    assert made == ["a"]


def test_what_cannot_be_replayed_is_refused(go, within, reader, run_id):
    result = go(agent_of([]))
    with pytest.raises(oncelog.StepChanged, match="another input"):
        go(agent_of([]), "Something else.")
    with pytest.raises(oncelog.StepChanged, match="taken by the agent 'a'"):
        go(agent_of([]).clone(name="b"))
    with pytest.raises(UserError, match="cannot guard a LocalShellTool"):
        go(agent_of([agents.LocalShellTool(executor=print)]), name="shell")
    with pytest.raises(UserError, match="clone the original"):
        go(result.last_agent.clone(), name="clone")
    with pytest.raises(ValueError, match="no colon"):
        go(agent_of([]), name="task:1")
    with pytest.raises(TypeError, match="AsyncClient"):
        DurableRunner(reader.run(run_id))
    with pytest.raises(TypeError, match="above @function_tool"):
        rules()(print)

    class Compacting(SQLiteSession):
        async def run_compaction(self, args=None):
            pass

    session = Compacting("s")
    with pytest.raises(UserError, match="cannot replay into a Compacting"):
        go(agent_of([]), session=session)
    session.close()

    async def two_at_once(run):
        jobs = (DurableRunner(run).run(agent_of([]), "Go.", name=name) for name in "xy")
        return await asyncio.gather(*jobs, return_exceptions=True)

    refused, answered = within(two_at_once)
    assert "one exchange at a time" in str(refused)
    assert answered.final_output == "Done."


def test_a_policy_retries_within_one_exchange(go):
    errors = [oncelog.NotDone("429", 50), TimeoutError()]

    @rules(repeat="keyed", retry=oncelog.Retry(first_ms=1))
    @function_tool
    def pay() -> str:
        if errors:
            raise errors.pop()
        return f"Paid at attempt {oncelog.current().attempt}."

    go(agent := agent_of([pay], [call("pay")]))
    assert seen(agent) == ["Paid at attempt 3."]


def test_a_new_exchange_cancels_a_call_that_waits_for_a_retry(go, states):
    @function_tool
    def pay() -> str:
        raise oncelog.NotDone("429", 600_000)

    agent = agent_of([pay], [call("pay")])
    with pytest.raises(oncelog.NotDone):
        go(agent)
    go(agent, "Never mind.", name="next")
    assert states() == ["cancelled"]


@both_ways
def test_a_cancel_is_raised_before_the_next_turn_on_every_replay(
    go, make, made, reader, run_id, streamed
):
    agent = agent_of([make], [call("make", what="a")])
    hooks = Before(lambda: reader.cancel(run_id, reason="Withdrawn"))
    for _ in range(2):
        with pytest.raises(oncelog.CancelRequested, match="Withdrawn"):
            go(agent, streamed=streamed, hooks=hooks)
    assert (made, len(agent.model.inputs)) == ([], 1)
    assert reader.get_run(run_id)["outcome"] == "cancelled"


def test_a_hard_end_calls_no_tool(go, make, made, reader, run_id):
    with pytest.raises(oncelog.RunEnded):
        go(
            agent_of([make], [call("make", what="a")]),
            hooks=Before(lambda: end_hard(reader, run_id)),
        )
    assert made == []


def test_a_rule_holds_some_calls(go, make, made, reader, run_id):
    guarded = rules(approval=lambda what: what == "big", approval_ttl_ms=600_000)(make)
    agent = agent_of([guarded], [call("make", what="a"), call("make", "c2", what="big")])
    with pytest.raises(oncelog.AwaitingApproval) as held:
        go(agent)
    assert (made, "approval_expires_at" in held.value.call) == (["a"], True)
    reader.approve(run_id, held.value.call["call"])
    assert (go(agent).final_output, made) == ("Done.", ["a", "big"])
