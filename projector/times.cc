#include "projector/times.h"

namespace oncelog::projector {
namespace {

// `earliest` is the earliest that anything which was dated ahead can have happened.
void CorrectCall(Call& call, Millis earliest, Millis now) {
  for (Attempt& attempt : call.attempts) {
    if (attempt.at > now) attempt.at = earliest;
    attempt.earlier_doubt_at = std::min(attempt.earlier_doubt_at, now);
  }
  if (call.intended_at > now) {
    if (call.guards.expires_at != 0) call.guards.expires_at -= call.intended_at - now;
    call.intended_at = earliest;
  }
  call.started_at = std::min(call.started_at, now);
  call.doubt_at = std::min(call.doubt_at, now);
  for (Millis* time : {&call.retries.due_at, &call.retries.since, &call.retries.probe_at})
    *time = std::min(*time, now);
  call.retries.quiet_at = 0;
  if (call.wait.from > now) call.wait.until -= std::exchange(call.wait.from, now) - now;
}

}  // namespace

void ReadClockCorrected(Fields& data, Draft& /*draft*/) {
  data.Integer("earliest", Fields::kRequired);
}

void CorrectTimes(State& state, const Event& clock_corrected) {
  const Millis now = clock_corrected.time();
  const Millis earliest = std::min(clock_corrected.data()["earliest"].Integer().value_or(0), now);
  for (Call& call : state.calls) CorrectCall(call, earliest, now);
  if (state.amnesia.since > now) state.amnesia.since = earliest;
  state.work.ready_at = std::min(state.work.ready_at, now);
  for (fb::AlertT& alert : state.alerts.Edit()) alert.since = std::min(alert.since, now);
  const SortedList<fb::FactT> facts = std::exchange(state.facts, {});
  for (const fb::FactT* dated : facts.All()) {
    fb::FactT fact = *dated;
    fact.verified_at = std::min(fact.verified_at, now);
    state.facts.Append(std::move(fact));
  }
}

}  // namespace oncelog::projector
