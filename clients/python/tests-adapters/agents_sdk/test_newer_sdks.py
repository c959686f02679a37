"""What the SDK has gained since the oldest supported version. A test needs an SDK that has it."""

import asyncio
import dataclasses
import datetime
import importlib.util
import json

import agents
import pydantic
import pytest
from agents import Agent, RunConfig, SQLiteSession, UserError, function_tool
from harness import Server
from scripted import Scripted, agent_of, both_ways, call, say, seen

import oncelog
from oncelog.openai_agents import DurableRunner, rules


def needs(name, owner=agents):
    return pytest.mark.skipif(not hasattr(owner, name), reason=f"this SDK has no {name}")


def inside(namespace, tool):
    return agents.tool_namespace(name=namespace, description="Some tools.", tools=[tool])[0]


@needs("tool_namespace")
@both_ways
def test_tools_of_one_name_keep_their_own_rules(go, make, made, reader, run_id, streamed):
    tools = [inside("bank", rules(approval=True)(make)), inside("shop", make)]
    tools.append(rules(repeat="safe")(make))
    spaces = [{"namespace": "bank"}, {"namespace": "shop"}, {}]
    turn = [call("make", f"c{n}", what="a") | space for n, space in enumerate(spaces)]
    agent = agent_of(tools, turn)
    with pytest.raises(oncelog.AwaitingApproval) as held:
        go(agent, streamed=streamed)
    assert [(one["tool"], one["repeat"], one["state"]) for one in reader.calls(run_id)] == [
        ("bank.make", "unsafe", "awaiting_approval"),
        ("shop.make", "unsafe", "done"),
        ("make", "safe", "done"),
    ]
    offered = reader.get_run(run_id)["agent"]["tools"]
    assert [tool["name"] for tool in offered] == ["bank.make", "shop.make", "make"]
    reader.approve(run_id, held.value.call["call"])
    for _ in range(2):
        assert go(agent, streamed=streamed).to_input_list()[1:4] == turn
    assert made == ["a"] * 3


@needs("tool_namespace")
def test_an_approval_for_the_bare_name_applies(within, make, made, tmp_path):
    (tmp_path / "oncelog.toml").write_text("[tools.make]\napproval = true\n")
    server = Server(tmp_path / "data", "--config", tmp_path / "oncelog.toml")
    agent = agent_of([inside("bank", make)], [call("make", what="a") | {"namespace": "bank"}])
    try:
        with pytest.raises(oncelog.AwaitingApproval):
            within(lambda run: DurableRunner(run).run(agent, "Go."), server.url)
    finally:
        server.kill()
    assert made == []


@needs("tool_namespace")
def test_a_tool_in_a_namespace_is_no_hand_off(go, reader, run_id):
    tool = function_tool(lambda: "Moved.", name_override="transfer_to_b")
    turn = [call("transfer_to_b") | {"namespace": "bank"}, call("transfer_to_b", "c2")]
    other = Agent(name="b", model=Scripted([say("Done.")]))
    go(agent_of([inside("bank", tool)], turn, handoffs=[other]))
    assert [(one["tool"], one["repeat"], one["state"]) for one in reader.calls(run_id)] == [
        ("bank.transfer_to_b", "unsafe", "done"),
        ("transfer_to_b", "safe", "done"),
    ]


@needs("tool_namespace")
def test_a_deferred_tool_has_its_bare_name_and_may_not_share_it(go, make, made, reader, run_id):
    deferred = dataclasses.replace(make, defer_loading=True)
    search = {"type": "tool_search_call", "id": "s1", "arguments": {}, "execution": "server"}
    turn = [search, call("make", what="a") | {"namespace": "make"}]
    for _ in range(2):
        result = go(agent_of([deferred, agents.ToolSearchTool()], turn))
        assert result.to_input_list()[1:3] == turn
    assert (made, [one["tool"] for one in reader.calls(run_id)]) == (["a"], ["make"])
    for name, other in ("x", deferred), ("y", inside("functions", make)):
        with pytest.raises(UserError, match="two tools would be 'make'"):
            go(agent_of([make, other]), name=name)


def test_a_namespace_that_the_model_made_up_passes_no_rule(go, make, made):
    turn = [call("make", what="a") | {"namespace": "other"}]
    with pytest.raises(agents.ModelBehaviorError):
        go(agent_of([rules(approval=True)(make)], turn))
    assert made == []


def test_only_tools_that_are_known_to_be_hosted_pass_unguarded(go):
    class Novel:
        name = "novel"

    assert go(agent_of([agents.WebSearchTool()])).final_output == "Done."
    tools = [Novel()]
    if hasattr(agents, "CustomTool"):
        tools.append(agents.CustomTool("raw", "Takes text.", print))
    for tool in tools:
        with pytest.raises(UserError, match=f"cannot guard a {type(tool).__name__}"):
            go(agent_of([tool]), name=tool.name)


@pytest.mark.skipif(not importlib.util.find_spec("agents.sandbox"), reason="no sandboxes")
def test_a_sandbox_agent_is_refused(go):
    boxed = importlib.import_module("agents.sandbox").SandboxAgent(name="b")
    for name, agent in ("x", boxed), ("y", agent_of([], [call("transfer_to_b")], handoffs=[boxed])):
        with pytest.raises(UserError, match="cannot guard the sandbox"):
            go(agent, name=name)


class Paid(pydantic.BaseModel):
    day: datetime.date = pydantic.Field(serialization_alias="paidOn")


@needs("ProgrammaticToolCallingTool")
@both_ways
def test_a_programs_calls_are_guarded_and_read_json(go, made, reader, run_id, streamed):
    @function_tool(allowed_callers=["programmatic"])
    def pay(how: str) -> Paid:
        made.append(how)
        if how != "well":
            raise oncelog.Failed("Declined.") if how == "badly" else TimeoutError()
        return Paid(day=datetime.date(2026, 3, 1))

    @function_tool(allowed_callers=["programmatic"])
    def count():
        return {"n": (1, None)}

    program = {"type": "program", "id": "p", "call_id": "p1", "code": "", "fingerprint": "f"}
    calls = [call("pay", how, how=how) for how in ("well", "badly", "slowly")] + [call("count")]
    turn = [program, *(one | {"caller": {"type": "program", "caller_id": "p1"}} for one in calls)]
    agent = agent_of([pay, count, agents.ProgrammaticToolCallingTool()], turn)
    with pytest.raises(oncelog.InDoubt) as doubt:
        go(agent, streamed=streamed)
    reader.settle(run_id, doubt.value.call["call"], "done", attempt=1, content="It went out.")
    go(agent, streamed=streamed)
    assert [json.loads(output) for output in seen(agent)] == [
        {"paidOn": "2026-03-01"},
        {"error": "Declined."},
        {"result": "It went out."},
        {"n": [1, None]},
    ]
    assert sorted(made) == ["badly", "slowly", "well"]
    with pytest.raises(TypeError, match="has an output schema"):
        rules(returns=Paid)(pay)


@needs("ModelRetrySettings")
@both_ways
def test_the_sdk_retries_a_request_on_the_models_advice(go, make, made, streamed):
    class Advising(Scripted):
        def get_retry_advice(self, request):
            return agents.ModelRetryAdvice(suggested=True, retry_after=0)

    policy = agents.retry_policies.provider_suggested()
    retry = agents.ModelRetrySettings(max_retries=1, policy=policy)
    agent = agent_of([make], model_settings=agents.ModelSettings(retry=retry))
    agent.model = Advising([call("make", what="a")], ValueError("busy"), [say("Done.")])
    for _ in range(2):
        assert (go(agent, streamed=streamed).final_output, made) == ("Done.", ["a"])


@pytest.mark.parametrize("model", [None, "gpt-4.1", "gpt-5"])
def test_the_model_gets_the_settings_that_the_sdk_alone_gives(go, model):
    settings = []

    class Noting(Scripted, agents.ModelProvider):
        def get_model(self, name):
            return self

        async def get_response(self, **request):
            settings.append(request["model_settings"])
            return await super().get_response(**request)

    config = RunConfig(model=model, model_provider=Noting([say("Done.")], [say("Done.")]))
    asyncio.run(agents.Runner.run(Agent(name="a"), "Go.", run_config=config))
    go(Agent(name="a"), run_config=config)
    assert settings[0] == settings[1]


@needs("_coerce_run_config", agents.run_config)
def test_the_configuration_may_be_a_dict(go):
    config = {"model": Scripted([say("Done.")])}
    assert go(Agent(name="a"), run_config=config).final_output == "Done."


@needs("_session_accepts_wrapper", agents.memory.session)
def test_a_session_gets_the_context_with_every_request(go):
    tenants = []

    class ByTenant(SQLiteSession):
        async def get_items(self, limit=None, *, wrapper=None):
            tenants.append(wrapper and wrapper.context)
            return await super().get_items(limit)

        async def add_items(self, items, *, wrapper=None):
            tenants.append(wrapper and wrapper.context)
            await super().add_items(items)

        async def pop_item(self, *, wrapper=None): ...

        async def clear_session(self, *, wrapper=None): ...

    session = ByTenant("s")
    go(agent_of([]), session=session, context="acme")
    session.close()
    assert {*tenants} == {"acme"}
