#pragma once

#include <string_view>

#include "projector/state.h"

// Where a run stands. All of it is advice: only Apply refuses.
namespace oncelog::projector {

bool MayCall(const State& state, const Call& call, Millis now);

// What the run's worker should do next, as the cursor spells it.
std::string_view Next(const State& state, Millis now);

// "running", "interrupted", "ended" or "idle".
std::string_view Status(const State& state);

}  // namespace oncelog::projector
