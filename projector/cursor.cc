#include "projector/cursor.h"

namespace oncelog::projector {
namespace {

bool AwaitsModel(const State& state) {
  const Seq hidden = state.turn.hidden() ? state.turn.seq : ~Seq{0};
  const Part* last = state.parts.FindLast(
      [&](const Part& part) { return part.message != hidden && part.kind != PartKind::output; });
  return last != nullptr && !last->final_answer;
}

}  // namespace

bool MayCall(const State& state, const Call& call, Millis now) {
  return !state.has_ended() && !WhyNotCallable(call, now);
}

std::string_view Next(const State& state, Millis now) {
  if (state.has_ended()) return "ended";
  if (state.turn.open()) return "wait_model";
  bool callable = false;
  bool running = false;
  for (const Call& call : state.calls) {
    if (MayCall(state, call, now)) {
      callable = true;
    } else if (!call.gone_past) {
      if (call.state == CallState::maybe_done) return "settle";
      running = true;
    }
  }
  if (callable) return "run_tools";
  if (running) return "wait_tools";
  return AwaitsModel(state) ? "call_model" : "idle";
}

std::string_view Status(const State& state) {
  if (state.has_ended()) return "ended";
  if (state.lease) return "running";
  return state.lease_end == fb::LeaseEnd::expired ? "interrupted" : "idle";
}

}  // namespace oncelog::projector
