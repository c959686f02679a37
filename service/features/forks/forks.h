#pragma once

#include "service/engine/history.h"

// Making a fork, and reading what it inherits.
namespace oncelog::service {

const Feature& ForksFeature();

Result<std::vector<std::string>> ForksOf(const log::Reader& log, const State& state);
Result<bool> HasFork(Transaction& origin);

struct Origin {
  History history;
  State then;  // Where the fork began.
  State now;
};
// Visits the run's origin, then that one's, for as far as they are there.
Result<void> ForEachOrigin(const History& history, const State& state,
                           const std::function<Result<void>(const Origin&)>& visit);

}  // namespace oncelog::service
