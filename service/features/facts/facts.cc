#include "service/features/facts/facts.h"

#include <list>

#include "projector/features/facts.h"
#include "projector/features/forks.h"
#include "service/engine/exchange.h"

namespace oncelog::service {
namespace {

// A fact that is dated ahead would outrank every true one, and not go stale.
Result<void> CheckNotAhead(Transaction& transaction, Draft& fact) {
  if (fact.event.kind != fb::Kind::fact_recorded) return {};
  constexpr Millis kWritersSkewMsMax = 300'000;
  Fields data(json::Value(fact.event.data), "data");
  if (data.Time("verified_at") > transaction.now() + kWritersSkewMsMax)
    data.Refuse("verified_at", "lies in the future; check the writer's clock and time zone");
  return data.status();
}

// The run's own facts, over those that it inherits.
Result<void> ForEachFact(const History& history, const State& state,
                         const std::function<Result<void>(const projector::FactEntries&)>& visit) {
  struct Source {
    History history;
    State state;
    projector::Place shift;
    projector::EventReader read = {};
  };
  std::list<Source> sources = {{history, state, 0}};
  while (sources.front().state.origin->has_facts) {
    const fb::OriginT& origin = *sources.front().state.origin;
    const History other = history.Of(origin.run);
    auto then = other.LoadLife(origin.life, origin.at);
    if (!then) return Fail(then);
    sources.push_front({other, std::move(*then).value_or(State()),
                        sources.front().shift + projector::ShiftOf(origin)});
  }
  std::vector<projector::KnownFact> all;
  for (Source& source : sources) {
    source.read = source.history.View(source.state, 0).read;
    for (const fb::FactT* fact : source.state.facts.All())
      all.push_back({fact, &source.read, projector::Place(fact->seq) + source.shift});
  }
  for (const projector::FactEntries& entries : GroupFacts(all)) {
    if (auto visited = visit(entries); !visited) return visited;
  }
  return {};
}

Result<std::string> ReadFacts(const History& history, const Viewpoint& view) {
  json::Writer out;
  out.BeginObject().BeginArray("facts");
  const auto listed = ForEachFact(history, view.state, [&](const projector::FactEntries& entries) {
    return WriteFact(out, entries, view.now);
  });
  if (!listed) return Fail(listed);
  return out.EndArray().EndObject().Finish();
}

Result<void> WriteStaleFacts(json::Writer& out, const History& history, const Viewpoint& view,
                             std::string_view /*prefix*/) {
  out.BeginArray("stale_facts");
  const auto is_stale = [&](const fb::FactT* fact) { return projector::IsStale(*fact, view.now); };
  if (!view.state.origin->has_facts && std::ranges::none_of(view.state.facts.All(), is_stale)) {
    out.EndArray();
    return {};
  }
  auto listed = ForEachFact(history, view.state, [&](const projector::FactEntries& entries) {
    if (is_stale(entries.front().fact)) out.Add(entries.front().fact->name);
    return Result<void>();
  });
  out.EndArray();
  return listed;
}

Async<std::string> GetFacts(Exchange& exchange) { return Read(exchange, ReadFacts); }

}  // namespace

const Feature& FactsFeature() {
  static const Feature kFeature{
      .routes = {{"GET", "/v1/runs/{run}/facts", {kRead}, GetFacts, {"at"}}},
      .before = CheckNotAhead,
      .write_view = WriteStaleFacts,
  };
  return kFeature;
}

}  // namespace oncelog::service
