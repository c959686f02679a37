#pragma once

#include <set>
#include <span>
#include <vector>

#include "recovery/decision.h"
#include "recovery/prober.h"
#include "service/engine/transaction.h"

// The two ends of a recovery: what to ask the tools, and what to append for their answers.
namespace oncelog::service {

// A question for each call in doubt that is wanted, and whose tool has a probe.
using Wanted = std::function<bool(const Call&)>;
Result<std::vector<recovery::Question>> Questions(const History& history,
                                                  const projector::State& state,
                                                  const recovery::LiveTools& tools,
                                                  const Wanted& wanted);

struct RecoverRequest {
  std::vector<recovery::Finding> answers;     // A worker's own.
  std::optional<std::set<std::string>> only;  // The calls that the server is to probe; else all.
};
Result<RecoverRequest> ParseRecover(json::Value body);

// Appends what the decision table makes of each finding. Returns the steps that were settled.
Result<std::set<Step>> RecordFindings(Transaction& transaction,
                                      std::span<const recovery::Finding> findings);

}  // namespace oncelog::service
