#pragma once

#include "service/engine/exchange.h"

// The calls that wait for a person, across runs. Each state that waits has a table of its runs.
namespace oncelog::service {

inline constexpr char kInDoubt = 'Z';

template <CallState waiting>
bool HasCallIn(const State& state) {
  return std::ranges::count(state.calls, waiting, &Call::state) > 0;
}

// The run's entry in `table`, if it has calls that wait in that state. Records of the past never
// do.
index::Entries WaitingEntries(char table, CallState waiting, std::string_view run,
                              const State& state);

struct WaitingCounts {
  std::map<std::string, std::uint64_t> by_tool;
  std::string places;  // Each of their runs, and its version.
};
Result<WaitingCounts> CountWaiting(const log::Reader& log, char table, std::string_view prefix);

Async<std::string> GetWaiting(Exchange& exchange, char table, CallState state);

}  // namespace oncelog::service
