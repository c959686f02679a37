#include "service/engine/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>
#include <cmath>

namespace oncelog::service {

struct Metrics::Families {
  template <class Metric>
  prometheus::Family<Metric>& Family(prometheus::detail::Builder<Metric> builder,
                                     const std::string& name, const std::string& help) {
    return builder.Name("oncelog_" + name).Help(help).Register(registry);
  }

  // Each word is there from the start, at 0, so that a rate over it is defined.
  template <class Enum, class Metric>
  static std::map<Enum, Metric*> ByWord(prometheus::Family<Metric>& family,
                                        const std::string& label, const char* (*spell)(Enum),
                                        std::vector<Enum> words) {
    std::map<Enum, Metric*> metrics;
    for (const Enum word : words) metrics[word] = &family.Add({{label, spell(word)}});
    return metrics;
  }

  using Buckets = prometheus::Histogram::BucketBoundaries;

  prometheus::Registry registry;
  prometheus::Counter& appends =
      Family(prometheus::BuildCounter(), "appends_total", "Batches written").Add({});
  prometheus::Counter& events =
      Family(prometheus::BuildCounter(), "events_total", "Events written").Add({});
  prometheus::Histogram& sync_seconds =
      Family(prometheus::BuildHistogram(), "sync_seconds", "Time to write and sync one group")
          .Add({}, Buckets{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .1, .5, 2.5});
  prometheus::Histogram& group_size =
      Family(prometheus::BuildHistogram(), "group_size", "Batches that shared one sync")
          .Add({}, Buckets{1, 2, 4, 8, 16, 32, 64, 128, 256, 1024});
  prometheus::Gauge& cache_bytes =
      Family(prometheus::BuildGauge(), "cache_bytes", "Memory of the runs in the cache").Add({});
  prometheus::Gauge& writes_stopped =
      Family(prometheus::BuildGauge(), "writes_stopped", "1 while the store takes no writes")
          .Add({});
  prometheus::Gauge& search_lag =
      Family(prometheus::BuildGauge(), "search_lag", "Events that the index has yet to read")
          .Add({});
  std::map<CallState, prometheus::Counter*> calls = ByWord(
      Family(prometheus::BuildCounter(), "calls_total", "Calls that a batch left in a new state"),
      "state", fb::EnumNameCallState,
      {std::begin(fb::EnumValuesCallState()), std::end(fb::EnumValuesCallState())});
  std::map<CallState, prometheus::Gauge*> undecided = ByWord(
      Family(prometheus::BuildGauge(), "calls", "Calls that have started and are still open"),
      "state", fb::EnumNameCallState, {CallState::running, CallState::maybe_done});
  std::map<fb::Answer, prometheus::Counter*> probes =
      ByWord(Family(prometheus::BuildCounter(), "probes_total", "Probes sent, by answer"), "answer",
             fb::EnumNameAnswer,
             {std::begin(fb::EnumValuesAnswer()) + 1, std::end(fb::EnumValuesAnswer())});
  std::map<fb::AlertKind, prometheus::Gauge*> alerts =
      ByWord(Family(prometheus::BuildGauge(), "alerts", "Alerts that stand"), "kind",
             fb::EnumNameAlertKind,
             {std::begin(fb::EnumValuesAlertKind()) + 1, std::end(fb::EnumValuesAlertKind())});
};

Metrics::Metrics() : families_(std::make_unique<Families>()) {}

Metrics::~Metrics() = default;

void Metrics::CountSync(std::size_t batches, std::size_t events, double seconds) {
  if (events == 0) return;
  families_->appends.Increment(static_cast<double>(batches));
  families_->events.Increment(static_cast<double>(events));
  families_->group_size.Observe(static_cast<double>(batches));
  families_->sync_seconds.Observe(seconds);
}

void Metrics::CountCalls(const Staged& staged, const projector::State& before,
                         const projector::State& after) {
  const auto earlier = [&](Step step) -> const Call* {
    const auto found = std::ranges::lower_bound(before.calls, step, {}, &Call::step);
    return found != before.calls.end() && found->step == step ? &*found : nullptr;
  };
  for (const Call& call : after.calls) {
    const Call* was = earlier(call.step);
    if (was == nullptr || was->state != call.state) families_->calls.at(call.state)->Increment();
  }
  for (const auto& [place, call] : staged.closed) {
    const Step step = call.step;
    if (const auto next = staged.closed.upper_bound(place);
        next != staged.closed.end() && next->first.first == step)
      continue;
    const std::vector<Event>& events = staged.batch.extensions.front().events;
    const bool changed = step > before.step || earlier(step) != nullptr ||
                         (call.outcome > before.version &&
                          !events.at(call.outcome - before.version - 1).decided()["supplies"]);
    if (changed) families_->calls.at(call.state)->Increment();
  }
}

void Metrics::CountProbe(fb::Answer answer) { families_->probes.at(answer)->Increment(); }

std::string Metrics::Render(const recovery::Watchdog& watchdog,
                            const std::vector<recovery::Alert>& alerts, const Readings& readings) {
  families_->writes_stopped.Set(readings.writes_stopped ? 1 : 0);
  families_->cache_bytes.Set(static_cast<double>(readings.cache_bytes));
  families_->search_lag.Set(static_cast<double>(readings.search_lag));
  for (const auto& [state, gauge] : families_->undecided) {
    gauge->Set(static_cast<double>(watchdog.Count(state)));
  }
  for (const auto& [kind, gauge] : families_->alerts) {
    gauge->Set(static_cast<double>(std::ranges::count(alerts, kind, &recovery::Alert::kind)));
  }
  // Made anew, since consumers and recipients come and go, and what is unknown is left out.
  prometheus::Registry passing;
  auto& lags = prometheus::BuildGauge()
                   .Name("oncelog_consumer_lag")
                   .Help("Events after a consumer's cursor")
                   .Register(passing);
  for (const auto& [name, lag] : readings.consumer_lags)
    lags.Add({{"consumer", name}}, lag ? static_cast<double>(*lag) : INFINITY);
  auto& approvals = prometheus::BuildGauge()
                        .Name("oncelog_approvals_waiting")
                        .Help("Calls that await approval")
                        .Register(passing);
  if (readings.approvals) approvals.Add({}, static_cast<double>(*readings.approvals));
  auto& failures = prometheus::BuildGauge()
                       .Name("oncelog_notify_failures")
                       .Help("Tries in a row that a recipient has not taken a notification")
                       .Register(passing);
  for (const auto& [name, count] : readings.notify_failures)
    failures.Add({{"recipient", name}}, static_cast<double>(count));
  const prometheus::TextSerializer text;
  return text.Serialize(families_->registry.Collect()) + text.Serialize(passing.Collect());
}

}  // namespace oncelog::service
