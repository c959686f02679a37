#include "projector/cursor.h"

#include "projector/features/budgets.h"

namespace oncelog::projector {

const Part* LastShown(const State& state) {
  const Seq hidden = state.turn.hidden() ? state.turn.seq : ~Seq{0};
  return state.parts.FindLast(
      [&](const Part& part) { return part.message != hidden && part.kind != PartKind::output; });
}

bool AwaitsModel(const State& state) {
  const Part* last = LastShown(state);
  if (state.origin->shown && (last == nullptr || last->message == 0))
    return state.origin->awaits_model;
  return last != nullptr && !last->final_answer;
}

bool MayCallInTime(const State& state, const Call& call, Millis now, const Outside& outside) {
  return !state.has_ended() && !WhyNotCallable(call, std::max(now, outside.latest)) &&
         !outside.owners.contains(call.step);
}

bool MayCall(const State& state, const Call& call, Millis now, const Outside& outside) {
  return call.retries.due_at <= now && MayCallInTime(state, call, now, outside);
}

std::string_view Next(const State& state, Millis now, const Outside& outside) {
  if (state.has_ended()) return "ended";
  if (state.turn.open()) return "wait_model";
  bool callable = false;
  bool unapproved = false;
  bool waiting = false;
  for (const Call& call : state.calls) {
    if (MayCall(state, call, now, outside)) {
      callable = true;
    } else if (!call.gone_past) {
      if (call.state == CallState::maybe_done && !MayCallInTime(state, call, now, outside))
        return "settle";
      (call.state == CallState::awaiting_approval ? unapproved : waiting) = true;
    }
  }
  if (!callable && unapproved) return "approve";
  if (!callable && waiting) return "wait_tools";
  if (!callable && state.cancel_is_due()) return "cancel";
  if (!callable && !AwaitsModel(state)) return "idle";
  if (outside.over_budget || !WhatIsSpent(LimitsOf(state), SpendingOf(state)).empty())
    return "over_budget";
  return callable ? "run_tools" : "call_model";
}

std::string_view NextForCall(const State& state, const Call& call, Millis now,
                             const Outside& outside) {
  if (!IsOpen(call.state)) return "use_outcome";
  if (call.state == CallState::awaiting_approval) return "approve";
  if (call.wait.begun) return call.wait.signal.empty() ? "wait_time" : "wait_signal";
  if (call.state == CallState::running) return call.child.empty() ? "wait_tool" : "wait_child";
  const bool may_call = MayCallInTime(state, call, now, outside);
  if (may_call && call.retries.due_at > now) return "wait_retry";
  if (call.state == CallState::maybe_done) return may_call ? "call_again" : "settle";
  // Whatever else stops an intended call has cancelled it, or made it await approval.
  return may_call ? "call" : "wait_once";
}

std::string_view Status(const State& state) {
  if (state.has_ended()) return "ended";
  if (state.lease) return "running";
  return state.lease_end == fb::LeaseEnd::expired || state.work.failing ? "interrupted" : "idle";
}

}  // namespace oncelog::projector
