#pragma once

#include "projector/draft.h"

// Calls that wait for a person.
namespace oncelog::projector {

void ReadApproval(Fields& data, Draft& draft);

// What the intent, the agent's tool and the configuration come to: any one may ask for approval,
// and the shortest time counts.
RepeatPolicy ResolveApproval(const State& state, const RepeatPolicy& configured,
                             const std::string& tool, const RepeatPolicy& stated);

// Takes up what the server decided for an intent, or for a change of its input.
void TakeDecided(Call& call, const Event& event);
// The same for a call that is made to wait later: since its worker asks, or the server does.
void TakeHold(Call& call, const Event& tool_guarded);
Result<void> Decide(const State& state, Call& call, const Event& tool_approval);

// Which of its waits for approval a waiting call is in, from 1.
inline std::int64_t HoldOf(const Call& call) { return std::int64_t{call.guards.approvals} + 1; }

// When the first of the run's approvals runs out, or 0.
Millis FirstExpiry(const State& state);

}  // namespace oncelog::projector
