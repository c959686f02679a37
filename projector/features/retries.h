#pragma once

#include "base/fields.h"
#include "projector/state.h"

// When a call that has no outcome is tried again, and when its worker's probe is asked again.
namespace oncelog::projector {

struct RetryPolicy {
  Millis first_ms = 200;
  Millis max_ms = 60'000;
  Millis for_ms = 900'000;
};

// What a tool.result asks for.
struct RetryWish {
  std::optional<RetryPolicy> policy;
  bool if_it_helps = false;  // The policy is only for a call that can end with no person.
  std::optional<Millis> after_ms;
};
RetryWish ReadRetryWish(Fields& result);

// When the call's next attempt is due, after its latest has ended with `outcome` at `now`. Nothing
// if its retries have run out. `chance` is any random number.
std::optional<Millis> RetryTime(const Call& call, fb::Outcome outcome, const RetryPolicy& policy,
                                Millis after_ms, Millis now, std::uint64_t chance);

// After any event that names the call.
void TrackRetries(Call& call, const Event& event);

// Whether a worker that claims the run would ask a probe about the call.
bool AwaitsWorkersProbe(const Call& call);
// As a lease ends: when the next worker is to ask.
void ScheduleWorkersProbes(State& state, Millis now);

}  // namespace oncelog::projector
