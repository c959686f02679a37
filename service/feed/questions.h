#pragma once

#include "service/engine/exchange.h"
#include "service/runs/lists.h"

// The routes that ask the search index.
namespace oncelog::service {

Async<std::string> GetSearch(Exchange& exchange);
Async<std::string> GetStats(Exchange& exchange);
Async<std::string> GetAllCalls(Exchange& exchange);
Async<std::string> GetIndexedRuns(Exchange& exchange, const RunQuery& query);

}  // namespace oncelog::service
