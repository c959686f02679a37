#include "service/feed/feed.h"

#include "service/feed/consumers.h"
#include "service/feed/questions.h"
#include "service/feed/row_reader.h"
#include "service/runs/events.h"
#include "service/runs/lists.h"

namespace oncelog::service {
namespace {

Async<std::string> GetFeed(Exchange& exchange) {
  EventQuery query = ReadEventQuery(exchange);
  if (exchange.query.Flag("rows")) {
    if (query.stream || query.stored_form) exchange.query.Refuse("rows", "is for pages of JSON");
    query.rows = [&engine =
                      exchange.engine](const Event& event) -> Result<std::vector<std::string>> {
      const auto prices = engine.parts().Get<prices::LivePrices>().Get();
      Result<Derived> derived = ReadRows(engine, event, *prices, true);
      if (!derived) return Fail(derived);
      return std::move(derived->json);
    };
  }
  return ServeEvents(exchange, std::move(query));
}

}  // namespace

const Feature& FeedFeature() {
  static const Feature kFeature{
      .routes =
          {
              {"GET",
               "/v1/events",
               {kRead},
               GetFeed,
               {"cursor", "type", "limit", "wait_ms", "internal", "rows", "mask"}},
              {"GET", "/v1/consumers", {kRead | kAdmin}, GetConsumers},
              {"GET", "/v1/consumers/{name}", {kRead | kAdmin}, GetConsumers},
              {"PUT", "/v1/consumers/{name}", {kRead | kAdmin}, PutConsumer},
              {"DELETE", "/v1/consumers/{name}", {kRead | kAdmin}, DeleteConsumer},
              {"GET",
               "/v1/search",
               {kRead},
               GetSearch,
               {"q", "run", "prefix", "label", "project", "type", "tool", "since", "until", "tz",
                "order", "cursor", "limit"}},
              {"GET",
               "/v1/stats",
               {kRead},
               GetStats,
               {"by", "run", "prefix", "label", "project", "model", "tool", "without", "since",
                "until", "tz"}},
              {"GET", "/v1/calls", {kRead}, GetAllCalls, {"tool",
                                                          "state",
                                                          "kind",
                                                          "target",
                                                          "run",
                                                          "prefix",
                                                          "label",
                                                          "project",
                                                          "since",
                                                          "until",
                                                          "tz",
                                                          "model",
                                                          "without",
                                                          "doubted",
                                                          "min_duration_ms",
                                                          "max_duration_ms",
                                                          "order",
                                                          "count",
                                                          "cursor",
                                                          "limit"}},
          },
      .start = [](Engine& engine) { engine.parts().Make<IndexedRuns>(GetIndexedRuns); },
  };
  return kFeature;
}

}  // namespace oncelog::service
