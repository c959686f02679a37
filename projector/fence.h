#pragma once

#include <span>

#include "base/result.h"
#include "projector/draft.h"
#include "projector/state.h"

namespace oncelog::projector {

// Whether a batch sent with `epoch` (0 for none) may touch the run at all.
// `all_duplicates` says that the run already has every one of its events.
Result<void> CheckFence(const State& state, Epoch epoch, std::span<const Draft> batch,
                        bool all_duplicates);

// The refusal for an epoch that is not the open lease's.
Failure Fenced(const State& state, Epoch epoch);

// After a whole batch: with no lease open, no call may be left running.
Result<void> CheckNothingLeftRunning(const State& state);

}  // namespace oncelog::projector
