#pragma once

#include "projector/features/budgets.h"
#include "service/engine/engine.h"

// Adding up what the runs of a family have spent.
namespace oncelog::service {

// Each run's share, under its own life and each ancestor's; and under that of each of its payers.
inline constexpr char kShares = 'g';
inline constexpr char kForkShares = 'G';

void StartShares(Engine& engine);

struct Descendants {
  projector::Spending total;            // The run's own included.
  std::map<Seq, std::string> children;  // By when they were made.
};
Result<Descendants> DescendantsOf(const History& history, const State& state);

// All that counts toward the budgets of that life, for a run that has not ended. Its own share
// comes from its state, which may be ahead of the log. The cost does not grow with the runs that
// have ended.
Result<projector::Spending> AddUp(const History& history, const State& state,
                                  const std::string& life);

}  // namespace oncelog::service
