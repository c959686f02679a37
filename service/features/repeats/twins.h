#pragma once

#include "service/engine/transaction.h"

// The twins that only an index or another run can tell of.
namespace oncelog::service {

inline constexpr char kActions = 't';  // The last call of a run that did, or failed at, an action.
std::string ActionKey(std::string_view run, std::uint64_t action, CallState state);
std::string ActionKey(std::string_view run, const Call& closed);
Result<void> IndexActions(const History& history, const State& state, const Event& event,
                          const std::vector<Call>& closed, Staged& staged);

// The run's calls that have done an action, unless they are `safe`.
struct DoneCalls {
  std::optional<Call> last;
  std::uint64_t steps = 0;  // How many of them are the program's own steps.
};
Result<DoneCalls> DoneSoFar(const History& history, const State& state, std::uint64_t action);

// Notes its twin in an intent's header, or a change's. One in a fork's origin makes the call wait.
Result<void> DecideTwin(Transaction& transaction, Draft& draft);

}  // namespace oncelog::service
