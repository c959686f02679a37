#pragma once

#include <map>
#include <string_view>

#include "projector/state.h"

// Where a run stands. All of it is advice: only Apply and the service's checks refuse.
namespace oncelog::projector {

// What holds a run up from other runs. The service looks it up.
struct Outside {
  // By step, the calls whose `once` another owns. The owner is JSON, or empty if it is not shown.
  std::map<Step, std::string> owners;
  bool over_budget = false;
  Millis latest = 0;  // The latest that it may be, while the clock is in doubt.
};

// Whether it may have an attempt, now or once its retry is due.
bool MayCallInTime(const State& state, const Call& call, Millis now, const Outside& outside = {});
bool MayCall(const State& state, const Call& call, Millis now, const Outside& outside = {});
// The last of the run's own parts that the transcript shows, outputs aside. Null if there is none.
const Part* LastShown(const State& state);
// Whether the transcript ends on something that the model has yet to answer.
bool AwaitsModel(const State& state);

// What the run's worker should do next, as the cursor spells it.
std::string_view Next(const State& state, Millis now, const Outside& outside = {});
// What to do next with one call. It permits nothing: only a request's own `execute` does.
//   "call", "call_again"   Ask for an attempt. The second is in doubt, and may be repeated.
//   "settle"               It is in doubt, and a probe or a person must say what happened.
//   "approve"              A person must decide whether it runs.
//   "wait_tool", "wait_child", "wait_once"   Its attempt, its child or its once's owner goes on.
//   "wait_retry"           It gets an attempt once its retry is due.
//   "wait_time", "wait_signal"   It is a wait, which the server ends.
//   "use_outcome"          It is closed.
std::string_view NextForCall(const State& state, const Call& call, Millis now,
                             const Outside& outside = {});

// "running", "interrupted", "ended" or "idle".
std::string_view Status(const State& state);

}  // namespace oncelog::projector
