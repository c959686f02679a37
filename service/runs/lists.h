#pragma once

#include "service/engine/exchange.h"

// The lists that span runs.
namespace oncelog::service {

struct RunQuery {
  std::string status;
  std::vector<std::string> labels;  // Each "name:value"; a run must have all.
  std::string prefix;
  std::string cursor;
  std::size_t limit = kPageItemsDefault;
  std::string within;     // The caller's own prefix.
  bool restored = false;  // Only those that have gone back in time, and are not yet trusted.
  std::string order = {};
  bool count = false;  // Whether the page is to say how many match in all.

  bool by_id() const { return order.empty() || order == "id"; }
};

// The part that lists runs where that takes the search index.
using IndexedRuns = std::function<Async<std::string>(Exchange&, const RunQuery&)>;

// Each `label`, and `project` as the label of that name.
std::vector<std::string> ReadLabelFilters(Query& query);

// The run's entry in the list of runs, if it matches.
Result<std::optional<std::string>> SummaryIfMatching(const log::Reader& log, const RunQuery& query,
                                                     std::string_view run);
// If the run matches, writes its line of the list, and leaves that object open.
Result<bool> BeginIfMatching(const log::Reader& log, const RunQuery& query, std::string_view run,
                             json::Writer& out);
// The members of a page. `begin` does for each candidate what BeginIfMatching does.
Result<void> WriteRunsById(json::Writer& out, const log::Reader& log, const RunQuery& query,
                           const std::function<Result<bool>(std::string_view run)>& begin);
// How many match, wherever the cursor stands.
Result<std::uint64_t> CountRuns(const log::Reader& log, const RunQuery& query);
Async<std::string> GetRuns(Exchange& exchange);

std::vector<recovery::Alert> AllAlerts(Engine& engine);
// Those that the caller may see, as far as every server of the store knows. It may block.
Result<std::vector<recovery::Alert>> AlertsFor(const Exchange& exchange);
Async<std::string> GetAlerts(Exchange& exchange);

}  // namespace oncelog::service
