#include "projector/features/deploys.h"

#include <algorithm>

namespace oncelog::projector {

void NoteStep(State& state, Call& call, const Event& intent) {
  const json::Object decided(intent.decided());
  call.guards.inner = decided["inner"].is_true();
  call.guards.skipped_twin = decided["skipped_twin"].is_true();
  if (IsProgramsStep(call) && intent.author() == Author::kWorker) state.last_step = call.id;
  for (Call& other : state.calls) {
    if (&other != &call && other.guards.action == call.guards.action)
      other.guards.overlapped = call.guards.overlapped = true;
  }
}

void NoteOtherStep(State& state, const Event& event) {
  const bool step =
      event->kind() == fb::Kind::x ? event.type() == "x.memo" : event.id().starts_with("message:");
  if (step && event.author() == Author::kWorker && !event.decided()["inner"])
    state.last_step = event.id();
}

void ReadUnfit(Fields& data, Draft& draft) {
  draft.event.call = data.Id("call", Fields::kRequired);
  data.String("content", Fields::kRequired);
}

Result<void> TakeUnfit(Call& call, const Event& tool_unfit) {
  if (call.state != CallState::intended && call.state != CallState::maybe_done) {
    return Fail(Code::kWrongState, "call '{}' is {}, and not about to run", call.id,
                EnumNameCallState(call.state));
  }
  if (call.guards.approvals == 0 && call.attempts.empty()) {
    call.state = CallState::cancelled;
    call.outcome = tool_unfit->seq();
  } else {
    call.guards.needs_approval = call.guards.unfit = true;
    call.retries.error = tool_unfit->seq();
  }
  return {};
}

}  // namespace oncelog::projector
