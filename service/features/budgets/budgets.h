#pragma once

#include "service/features/budgets/shares.h"

// Budgets over a run, its descendants and its forks. Each writes its own share, and a check adds
// them up, so they contend for nothing.
namespace oncelog::service {

const Feature& BudgetsFeature();

// Writes the member `payers` of the first event of a fork, or a child, of that run.
void WritePayers(json::Writer& out, const State& state, bool for_fork);

}  // namespace oncelog::service
