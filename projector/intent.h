#pragma once

#include <cstdint>
#include <string>

#include "projector/draft.h"
#include "projector/state.h"

// What the server resolves for a tool.intent and stores with it, so that replay needs no
// configuration.
namespace oncelog::projector {

// Sets the draft's repeat, key_ttl_ms and max_attempts. The intent's word goes before the agent's,
// and that before the configuration's, but neither may be looser than the configuration.
void ResolveRepeat(const State& state, const RepeatPolicy& configured, std::uint32_t max_attempts,
                   Draft& intent);

// The key of a run's call at `step`.
std::string KeyOf(std::string_view run, const Hash& first_hash, Step step, std::string_view tool,
                  const Hash& input_digest);

// Sets its step and its key. `own_hash` stands in for the first event's when this is the first.
void AssignKey(const State& state, const Hash& own_hash, Draft& intent);

}  // namespace oncelog::projector
