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

  bool by_id() const { return order.empty() || order == "id"; }
};

// The part that lists runs where that takes the search index.
using IndexedRuns = std::function<Async<std::string>(Exchange&, const RunQuery&)>;

// Each `label`, and `project` as the label of that name.
std::vector<std::string> ReadLabelFilters(Query& query);

// If the run matches, writes its line of the list, and leaves that object open.
Result<bool> BeginIfMatching(const log::Reader& log, const RunQuery& query, std::string_view run,
                             json::Writer& out);
// The members of a page. `begin` does for each candidate what BeginIfMatching does.
Result<void> WriteRunsById(json::Writer& out, const log::Reader& log, const RunQuery& query,
                           const std::function<Result<bool>(std::string_view run)>& begin);
Async<std::string> GetRuns(Exchange& exchange);

// A page of the calls in that state, of the runs in that table. It leaves out records of the past.
Async<std::string> GetWaiting(Exchange& exchange, char table, CallState state);

std::vector<recovery::Alert> AllAlerts(Engine& engine);
Async<std::string> GetAlerts(Exchange& exchange);

}  // namespace oncelog::service
