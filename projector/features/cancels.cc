#include "projector/features/cancels.h"

#include <algorithm>

namespace oncelog::projector {

void ReadCancel(Fields& data, Draft& draft) {
  if (draft.event.kind == fb::Kind::cancel_raised) data.Id("step", Fields::kRequired);
  if (data.String("reason").String().size() > kErrorBytesMax)
    data.Refuse("reason", fmt::format("may have at most {} bytes", kErrorBytesMax));
}

Result<void> TrackCancel(State& state, const Event& event) {
  if (state.version == 0) return Fail(Code::kNoSuchRun, "there is no such run to cancel");
  if (event->kind() == fb::Kind::cancel_requested) {
    if (state.cancel->seq == 0) state.cancel.Edit().seq = event->seq();
    return {};
  }
  if (!state.cancel_is_due()) return Fail(Code::kWrongState, "no cancel is waiting to be raised");
  state.cancel.Edit().step = event.data()["step"].String();
  return {};
}

void NoteCancelled(State& state, Call& call, const Event& event) {
  if (state.cancel->seq == 0 || event->kind() != fb::Kind::tool_settled ||
      event.author() != Author::kServer)
    return;
  // A child that was told has had its own chance to finish, or to clean up.
  const bool told = !call.child.empty() && call.attempts.back().seq < state.cancel->seq;
  call.guards.cancel_requested =
      told ? call.state == CallState::failed : event.data()["cancel_requested"].is_true();
  if (call.guards.cancel_requested && call.turn == 0 && !call.guards.inner && state.cancel_is_due())
    state.cancel.Edit().step = call.id;
}

bool IsStoppedByCancel(const State& state, const Call& call, Millis now) {
  // The steps that follow the raising are the clean-up.
  const bool covered = state.cancel_is_due() || call.intent < state.cancel->seq;
  // A tool that is under way may finish, unless that means waiting.
  const auto under_way = [](const Call& outer) {
    return !outer.guards.inner && !HasNotStarted(outer.state);
  };
  const bool finishing =
      call.guards.inner && MayCall(state, call, now) && std::ranges::any_of(state.calls, under_way);
  return covered && HasNotStarted(call.state) && !finishing;
}

Result<void> WriteCancel(json::Writer& out, const Viewpoint& view) {
  const fb::CancelT& cancel = *view.state.cancel;
  if (cancel.seq == 0) return {};
  const Result<Event> requested = view.read(cancel.seq);
  if (!requested) return Fail(requested);
  out.BeginObject("cancel").Field("at", FormatTime(requested->time()));
  out.Optional("reason", requested->data()["reason"]).Optional("step", cancel.step).EndObject();
  return {};
}

}  // namespace oncelog::projector
