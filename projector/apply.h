#pragma once

#include <optional>
#include <vector>

#include "base/result.h"
#include "projector/state.h"
#include "schemas/event.h"

namespace oncelog::projector {

// Raised with every change to the rules or the state. Older snapshots and indexes are rebuilt.
inline constexpr std::uint32_t kProjectorVersion = 9;

// The one rule, for admission and replay alike: whether `event` may follow `state`, and the next
// state.
// Returns the calls that it closed or changed while closed, which the state does not keep.
// After a refusal `state` is unspecified, so admit on a copy.
Result<std::vector<Call>> Apply(State& state, const Event& event, const Past& past);

}  // namespace oncelog::projector
