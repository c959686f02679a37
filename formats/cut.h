#pragma once

#include <cstdint>

#include "projector/state.h"
#include "projector/transcript/transcript.h"

namespace oncelog::formats {

struct Cut {
  projector::Place through = 0;   // 0: nothing to summarise.
  std::uint64_t tokens = 0;       // Of all the messages, by estimate.
  std::uint64_t kept_tokens = 0;  // Of those after the cut.
};

// Leaves in `transcript` only its older part: the least that a compaction can cover so that no more
// than about `keep_tokens` remain, or as much as it can cover. A turn stays with its results, and a
// program inside the provider stays whole. There is no older part unless the whole is above
// `above_tokens`.
Cut CutOlderPart(const projector::State& state, std::uint64_t keep_tokens,
                 std::uint64_t above_tokens, projector::Transcript& transcript);

}  // namespace oncelog::formats
