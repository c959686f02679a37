#include "server/searches.h"

#include <fmt/format.h>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>

#include "service/service.h"

namespace oncelog::server {
namespace {

search::Filter ReadFilter(Exchange& exchange) {
  Query& query = exchange.query;
  return {query.Text("run"),
          {query.Text("prefix"), exchange.caller.prefix},
          query.Labels(),
          query.Time("since"),
          query.Time("until")};
}

}  // namespace

Async<Response> GetSearch(Exchange& exchange) {
  Query& query = exchange.query;
  const search::SearchQuery asked{
      ReadFilter(exchange),  fmt::to_string(fmt::join(query.All("q"), " ")),
      query.Text("type"),    query.Text("tool"),
      query.Count("cursor"), query.Limit()};
  if (!query.status()) co_return Fail(query.status());
  co_return Json(co_await exchange.service.Search(asked));
}

Async<Response> GetStats(Exchange& exchange) {
  search::StatsQuery asked{ReadFilter(exchange), {}};
  const std::string by = fmt::to_string(fmt::join(exchange.query.All("by"), ","));
  boost::split(asked.by, by.empty() ? std::string("day") : by, boost::is_any_of(","));
  if (!exchange.query.status()) co_return Fail(exchange.query.status());
  co_return Json(co_await exchange.service.Stats(asked));
}

}  // namespace oncelog::server
