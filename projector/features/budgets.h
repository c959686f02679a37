#pragma once

#include <optional>
#include "projector/draft.h"

// A run's policy, and what it has spent.
namespace oncelog::projector {

// The member `policy` of a run.configured, if it has one.
std::optional<fb::PolicyT> ReadPolicy(Fields& data);
void SetPolicy(State& state, const Event& configured);
// Whether `next` raises or drops any budget.
bool Loosens(const fb::PolicyT& policy, const fb::PolicyT& next);

struct Spending {
  Usage usage;
  std::uint64_t steps = 0;
  std::uint64_t unbudgeted_turns = 0;
  Spending& operator+=(const Spending& more);
};

// One run's part of what counts toward a budget. schemas/snapshot.fbs explains it.
struct Share {
  Spending spent;
  Seq child_at = 0;
  bool ended = false;
};

// Below 0: none.
struct Limits {
  double cost_usd = -1;
  double tokens = -1;
  double steps = -1;
  std::uint64_t unpriced_turns = 0;  // That a budget in dollars lets pass.
  bool any() const { return cost_usd >= 0 || tokens >= 0 || steps >= 0; }
};

inline Spending SpendingOf(const State& state) {
  return {state.usage, state.attempted, state.unbudgeted_turns};
}
Limits LimitsOf(const State& state);
inline constexpr std::string_view kUnpricedTurns = "unpriced turns";
// "cost", "tokens", "steps", kUnpricedTurns, or nothing.
std::string_view WhatIsSpent(const Limits& limits, const Spending& spending);

}  // namespace oncelog::projector
