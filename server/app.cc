#include "server/app.h"

#include <spdlog/spdlog.h>

#include "server/dispatch.h"
#include "service/admin/admin.h"
#include "service/admin/erasure.h"
#include "service/features/approvals/approvals.h"
#include "service/features/budgets/budgets.h"
#include "service/features/cancels/cancels.h"
#include "service/features/children/children.h"
#include "service/features/claims/claims.h"
#include "service/features/copies/copies.h"
#include "service/features/costs/costs.h"
#include "service/features/deploys/deploys.h"
#include "service/features/facts/facts.h"
#include "service/features/forks/forks.h"
#include "service/features/repeats/repeats.h"
#include "service/features/retries/retries.h"
#include "service/features/rewinds/rewinds.h"
#include "service/features/streams/streams.h"
#include "service/features/tasks/tasks.h"
#include "service/features/triggers/triggers.h"
#include "service/features/waits/waits.h"
#include "service/feed/consumers.h"
#include "service/feed/feed.h"
#include "service/feed/indexer.h"
#include "service/runs/lists.h"
#include "service/runs/runs.h"

namespace oncelog::server {
namespace {

using service::Exchange;

Async<std::string> GetHealth(Exchange& exchange) {
  const Result<void> health = exchange.engine.log().Health();
  // The cause is left to the log, since this route needs no token.
  if (!health && health.error().code == Code::kUnavailable)
    co_return Fail(Code::kUnavailable, "the database is away, or the store is sealed");
  // Still 200: reads go on, and a restart would not help.
  co_return json::ObjectOf("status", health ? "ok" : "read_only", "version", ONCELOG_VERSION);
}

Async<std::string> GetMetrics(Exchange& exchange) {
  exchange.content_type = "text/plain; version=0.0.4; charset=utf-8";
  return Answer(exchange, service::Engine::kRequests, [&engine = exchange.engine] {
    const auto* indexer = engine.parts().Find<service::Indexer>();
    service::Metrics::Readings readings{
        engine.runs().bytes(), !engine.log().Health(), indexer != nullptr ? indexer->lag() : 0, {}};
    // The rest must be shown though the store cannot be read.
    if (const auto consumers = AllConsumers(engine.log(), service::Caller())) {
      for (const service::Consumer& consumer : *consumers)
        readings.consumer_lags[consumer.name] = consumer.lag;
    }
    if (const auto awaiting = service::CountAwaiting(engine.log())) readings.approvals = *awaiting;
    readings.notify_failures = NotifyFailures(engine);
    return engine.metrics().Render(engine.watchdog(), AllAlerts(engine), readings);
  });
}

Async<std::string> GetCaller(Exchange& exchange) {
  const service::Caller& caller = exchange.caller;
  json::Writer out;
  out.BeginObject().Field("name", caller.name.empty() ? std::nullopt : std::optional(caller.name));
  out.BeginArray("scopes");
  for (const std::string_view scope : service::kScopeNames) {
    if ((caller.scopes & service::ScopeNamed(scope)) != 0) out.Add(scope);
  }
  out.EndArray().Field("prefix", caller.prefix);
  out.Field("search", exchange.engine.parts().Find<service::Indexer>() != nullptr);
  co_return out.EndObject().Finish();
}

Async<std::string> GetOpenApi(Exchange& /*exchange*/) { co_return std::string(OpenApi()); }

}  // namespace

service::Features AllFeatures() {
  using namespace service;  // NOLINT(google-build-using-namespace): the table names little else.
  static const Feature kServer{
      .routes = {
          {"POST", "/v1/together", {.scopes = kWrite | kApprove, .any_thread = true}, PostTogether},
          {"GET", "/metrics", {kRead | kAdmin, true}, GetMetrics},
          {"GET", "/v1/caller", {}, GetCaller},
          {"GET", "/healthz", {}, GetHealth},
          {"GET", "/openapi.json", {}, GetOpenApi},
      }};
  static const std::array kFeatures = {
      &StreamsFeature(),  // First: it must hear of a turn's end before what follows from that.
      &RunsFeature(),
      &CopiesFeature(),     // Before budgets: a copy spends nothing.
      &ApprovalsFeature(),  // Before repeats: a call is held before its `once` may settle it.
      &ChildrenFeature(),   // Before repeats: erasing a parent frees its children's `once` first.
      &RepeatsFeature(),    // Before budgets: a call that is done already needs none.
      &DeploysFeature(),    // After repeats, which finds the twin.
      &SecretsFeature(),   &CancelsFeature(), &WaitsFeature(),  &RetriesFeature(),
      &RewindsFeature(),   &BudgetsFeature(), &ClaimsFeature(), &TriggersFeature(),
      &ForksFeature(),     &FactsFeature(),   &TasksFeature(),  &NotifyFeature(),
      &CostsFeature(),     &FeedFeature(),    &AdminFeature(),  &kServer,
  };
  return kFeatures;
}

Result<std::unique_ptr<service::Engine>> OpenApp(service::Engine::Options options,
                                                 const AppOptions& app) {
  options.features = AllFeatures();
  auto opened = service::Engine::Open(std::move(options));
  if (!opened) return opened;
  service::Engine& engine = **opened;
  ConfigureRetention(engine, app.retention);
  ConfigureSecrets(engine, app.secrets);
  engine.parts().Get<prices::LivePrices>().Set(app.prices);
  if (app.search) {
    engine.parts().Make<service::Indexer>(engine, app.index_directory);
  } else if (auto deleted = service::DeleteIndex(app.index_directory); !deleted) {
    // It would keep the words of the runs that are erased from now on.
    return Fail(deleted);
  }
  if (auto finished = FinishErasures(engine); !finished)
    spdlog::error("an erasure is unfinished; ask for it again: {}", finished.error().message);
  if (auto begun = engine.Begin(); !begun) return Fail(begun);
  ConfigureNotify(engine, app.recipients);
  if (auto enrolled = EnrolRecipients(engine); !enrolled)
    spdlog::warn("notifications begin late: {}", enrolled.error().message);
  return opened;
}

}  // namespace oncelog::server
