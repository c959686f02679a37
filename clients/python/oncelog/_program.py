"""A program's own calls, from a name and arguments to a value."""

from typing import Any

from ._ahead import ReadAhead
from ._api import Api
from ._calls import Calls, has_probe
from ._cancels import check_call
from ._content import text_of
from ._lease import Lease
from ._masking import mask
from ._names import hashed, is_free, is_id
from ._notes import Notes
from ._outcomes import AnyTool, supply, value_of
from ._probes import look
from ._signature import arguments_of, input_of, result_of
from ._steps import enclosing
from ._trail import action_in
from ._transcripts import Transcripts
from ._transport import run_path
from ._values import encode, given, same, sorted_text
from ._waits import is_waiting, sit_out
from .errors import ApiError, OverBudget, StepChanged, TimedOut, Unstorable, passing_over
from .tools import SubAgent
from .views import Asked, Call, Event
from .waits import Wait

_SHOWN_CHARS_MAX = 300

# A call's view, and what its tool or its probe raised.
Outcome = tuple[Call, Exception | None]


def _may_yet_run(call: Call) -> bool:
    """A call that began in doubt, after a restore, runs if its probe clears it."""
    return call["may_call"] or call["next"] == "wait_retry" or call.get("restored", False)


def _needs_value(tool: AnyTool) -> bool:
    """Kept in the intent's meta. An earlier client went on with None, and so must its replay."""
    return not isinstance(tool, SubAgent | Wait) and tool.returns().refuses_none


def _shown(tool: str, input: Any, start: int) -> str:
    text = mask(encode(input).decode())
    end = start + _SHOWN_CHARS_MAX
    return f"{tool} {'…' if start else ''}{text[start:end]}{'…' if text[end:] else ''}"


def _difference(stored: dict[str, Any], tool: str, input: Any) -> str:
    """Of long inputs, the part where they first differ."""
    texts = [mask(encode(each).decode()) for each in (stored["input"], input)]
    equal = next((at for at, (a, b) in enumerate(zip(*texts, strict=False)) if a != b), 0)
    start = 0 if equal < _SHOWN_CHARS_MAX // 2 else equal - _SHOWN_CHARS_MAX // 4
    old, new = _shown(stored["tool"], stored["input"], start), _shown(tool, input, start)
    return f"\n  stored: {old}\n  now:    {new}\n"


class Program:
    """The steps that one lease takes."""

    def __init__(self, lease: Lease) -> None:
        self.lease = lease
        self.calls = Calls(lease)
        self.steps = self.calls.steps
        self.ahead = ReadAhead(lease)
        self.notes = Notes(lease, self.steps, self.ahead)
        self.transcripts = Transcripts(lease)
        self._run = lease.run
        # The call that answered for a step, where that has another id than the step's name.
        self._calls_by_name: dict[str, str] = {}
        # The open calls whose intent is in the log, perhaps with its keys in another order.
        self._intended = {call["call"] for call in lease.view["calls"]}

    async def call(self, name: str, tool: AnyTool, arguments: dict[str, Any]) -> Any:
        value = await self.steps.take(name, lambda: self._call(name, tool, arguments), call=True)
        # It counts as returned, or a loop round one name would time out at once, for ever.
        if isinstance(value, TimedOut):
            raise value
        return value

    def deliver(self, name: str) -> str:
        """Gives the id of the step's call."""
        call = self._calls_by_name.get(name, name)
        if call not in (name, hashed("step", name)):
            self.steps.forget_call(name)  # It was adopted, so the log has no call of that name yet.
        return call

    async def _call(self, name: str, tool: AnyTool, arguments: dict[str, Any]) -> Any:
        if not isinstance(name, str):
            raise TypeError(f"a step's name must be a string, not {name!r}")
        tool.check(arguments)
        input = input_of(tool.function, arguments, f"the arguments of call {name!r}")
        id = name if is_free(name) else await self._id_of(name)
        call, error = await self._take(id, name, tool, input)
        if call["call"] != name:
            self._calls_by_name[name] = call["call"]
        await check_call(self.lease, call)
        value = value_of(self._run, call, error)
        if isinstance(tool, SubAgent):
            return text_of(call.get("content", ""))
        if isinstance(tool, Wait):
            if (wait := call.get("wait", {})).get("woke") == "time" and "signal" in wait:
                return TimedOut(
                    f"step {name!r} of run {self._run!r} had no signal {wait['signal']!r} "
                    f"by {wait['until']}"
                )
            return value
        if value is None and _needs_value(tool) and await self._lost_its_value(call["call"]):
            raise Unstorable(
                f"call {call['call']!r} is done, but was settled without the value that "
                f"{tool.name} returns{supply(self._run, call)}"
            )
        return result_of(tool.returns().hint, value)

    async def _id_of(self, name: str) -> str:
        """For a name that is not free."""
        # An earlier client took the name as it is. So does one that may not look.
        if is_id(name):
            with passing_over("no_such_call"):
                with passing_over("forbidden"):
                    await self.lease.api.get_call(self._run, name)
                return name
        return hashed("step", name)

    async def _take(self, id: str, name: str, tool: AnyTool, input: Any) -> Outcome:
        text = sorted_text([tool.name, input])
        trail, action, inner = self.steps.trail, action_in(text), enclosing()
        place: dict[str, Any] = {"inner": True}
        if inner:
            trail.meet(id)
        else:
            passed = trail.begin(id, action)
            place = {} if tool.again else {"passed": passed}
        try:
            if (call := await self.ahead.call(id)) and self._answers(call, tool, input, text):
                error = None
            else:
                call, error = await self._ask(id, name, tool, input, place)
        except ApiError as refused:
            if refused.code != "id_conflict":
                raise
            trail.end(id, action, None)
        else:
            if not inner:
                trail.end(id, action, call)
            return call, error
        stored = None
        with passing_over("forbidden"):
            stored = await self.lease.api.get_event(self._run, id)
        if stored and stored["type"] != "tool.intent" and id == name:
            return await self._take(hashed("step", name), name, tool, input)
        raise self._changed(name, stored, tool, input)

    def _answers(self, call: Call, tool: AnyTool, input: Any, text: str) -> bool:
        """Whether the server would certainly give this done call for the step, and do no more."""
        return (
            not tool.adopt
            and sorted_text([call["tool"], call["input"]]) == text
            and (not (tool.once and self.lease.epoch) or tool.once_for(input) == call.get("once"))
        )

    async def _ask(
        self, id: str, name: str, tool: AnyTool, input: Any, place: dict[str, Any]
    ) -> Outcome:
        last_step = self.ahead.last_step
        if self.lease.epoch is None:
            call, error = await self._replay(id, tool, input)
        else:
            call, error = await self._make(id, name, tool, input, place)
        if call["next"] == "use_outcome":
            self._intended.discard(id)
        self.ahead.note_call(call, last_step)
        return call, error

    def _changed(self, name: str, stored: Event | None, tool: AnyTool, input: Any) -> StepChanged:
        known = stored and stored["type"] == "tool.intent"
        difference = _difference(stored["data"], tool.name, input) if stored and known else " "
        way_on = (
            "This pass has used that name already. Give each step a name of its own"
            if self.steps.has_returned_call(name)
            else "If the code has changed, keep the stored call for such runs behind "
            "`run.patched`. If a value varies between replays, put it in a memo. "
            "Do not rename the step: that would make the call again"
        )
        return StepChanged(
            f"run {self._run!r} has a step {name!r} with another tool or other arguments."
            f"{difference}{way_on}"
        )

    async def _replay(self, id: str, tool: AnyTool, input: Any) -> Outcome:
        """With no lease. Like the server, it raises `id_conflict` for another event of that id."""
        try:
            stored = await self.lease.api.get_event(self._run, id)
        except ApiError as error:
            if error.code == "no_such_event":
                self._meet_new(id, tool, input)
            raise
        data = stored["data"]
        intent = stored["type"] == "tool.intent"
        if not (intent and data["tool"] == tool.name and same(data["input"], input)):
            raise ApiError({"status": 409, "code": "id_conflict"})
        return await self._meet_stored(await self.lease.api.get_call(self._run, id), tool)

    def _meet_new(self, id: str, tool: AnyTool, input: Any) -> None:
        self.lease.check()

    async def _meet_stored(self, call: Call, tool: AnyTool) -> Outcome:
        return await look(self.lease, call, tool)

    async def _make(
        self, id: str, name: str, tool: AnyTool, input: Any, place: dict[str, Any]
    ) -> Outcome:
        lease = self.lease
        meta = given(needs_value=_needs_value(tool) or None, name=None if id == name else name)
        intent = {"tool": tool.name, "input": input, **tool.rules(), **place}
        intent |= given(once=tool.once_for(input), adopt=tool.adopt or None, meta=meta or None)
        if isinstance(tool, Wait):
            intent["wait"] = tool.function(**arguments_of(tool.function, input))
        if tool.approval_rule and await self._is_new(id):
            intent |= await self.calls.approval_by_rule(tool, input)

        async def send(api: Api, **more: Any) -> Asked:
            body: dict[str, Any] = {"epoch": lease.check(), "id": id, **more, **intent}
            if tool.adopt or id in self._intended:  # The tool must get the input as it is stored.
                return await api.ask(self._run, **body)
            self._intended.add(id)
            return await api._ask_lean(self._run, body)

        async def intend() -> Call:
            return await send(lease.api)

        async def ask(api: Api, attempt_id: str) -> Asked:
            return await send(api, attempt_id=attempt_id, **has_probe(tool))

        if isinstance(tool, SubAgent):
            return await self.calls.spawn(await intend(), tool), None
        if isinstance(tool, Wait):
            while is_waiting(call := await intend()) and await sit_out(lease, [call]):
                pass
            return call, None
        # A replay stores no files. An intent alone would be a new call, which `adopt` must avoid.
        if tool.edits is not None and (tool.adopt or _may_yet_run(await intend())):
            await self.calls.checkpoint_for([tool])
        try:
            return await self.calls.drive(id, tool, ask, for_model=False)
        except OverBudget:
            if not tool.adopt:
                await intend()  # So that the run has work to offer once its budget is raised.
            raise

    async def _is_new(self, id: str) -> bool:
        """Also if the token may not look: a second verdict can only add an approval."""
        with passing_over("no_such_call", "forbidden"):
            await self.lease.api.get_call(self._run, id)
            return False
        return True

    async def _lost_its_value(self, id: str) -> bool:
        """False if the tool itself returned None, or if the token may not read who did."""
        api, path = self.lease.api, run_path(self._run, "events")
        with passing_over("forbidden"):
            query = {"type": "tool.settled", "call": id, "order": "desc"}
            page = await self.lease.transport.get(path, **query)
            if any(event["data"]["outcome"] == "done" for event in page["events"]):
                return "needs_value" in ((await api.get_event(self._run, id)).get("meta") or {})
        return False
