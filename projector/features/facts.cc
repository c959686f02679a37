#include "projector/features/facts.h"

#include <tuple>

namespace oncelog::projector {

void ReadFact(Fields& data, Draft& /*draft*/) {
  data.Id("name", Fields::kRequired);
  data.Id("source", Fields::kRequired);
  if (data.all()["value"].missing()) data.Refuse("value", "is required");
  data.Time("verified_at");
  data.Duration("ttl_ms");
}

Result<void> RecordFact(State& state, const Event& fact_recorded) {
  Fields data(fact_recorded.data(), "data");
  fb::FactT fact{{},
                 data.Id("name"),
                 data.Id("source"),
                 fact_recorded->seq(),
                 data.Time("verified_at").value_or(fact_recorded.time()),
                 data.Duration("ttl_ms").value_or(0)};
  const auto order = [](const fb::FactT& any) { return std::tie(any.name, any.source); };
  state.facts.Put(std::move(fact), order);
  if (state.facts.size() > kFactsMax) {
    return Fail(Code::kTooLarge,
                "a run holds at most {} facts, counting each source; put several in one value",
                kFactsMax);
  }
  return {};
}

std::vector<FactEntries> GroupFacts(const std::vector<KnownFact>& all) {
  std::map<std::string_view, std::map<std::string_view, std::size_t>> latest;
  for (std::size_t i = 0; i < all.size(); ++i) latest[all[i].fact->name][all[i].fact->source] = i;
  std::vector<FactEntries> groups;
  for (const auto& [name, sources] : latest) {
    FactEntries& entries = groups.emplace_back();
    for (const auto& [source, index] : sources) entries.push_back(all[index]);
    std::ranges::sort(entries, std::greater(), [](const KnownFact& known) {
      return std::pair(known.fact->verified_at, known.order);
    });
  }
  return groups;
}

bool IsStale(const fb::FactT& fact, Millis now) {
  return fact.ttl_ms > 0 && now >= fact.verified_at + fact.ttl_ms;
}

Result<void> WriteFact(json::Writer& out, const FactEntries& entries, Millis now) {
  std::optional<Event> first;
  for (const auto& [fact, read, order] : entries) {
    const Result<Event> event = (*read)(fact->seq);
    if (!event) return Fail(event);
    const json::Value value = event->data()["value"];
    if (first &&
        Canonical(value, json::kByValue) == Canonical(first->data()["value"], json::kByValue))
      continue;
    out.BeginObject().Field("name", fact->name).Field("value", value).Field("source", fact->source);
    out.Field("verified_at", FormatTime(fact->verified_at))
        .Field("stale", IsStale(*fact, now))
        .Field("seq", order);
    if (fact->ttl_ms > 0) out.Field("ttl_ms", fact->ttl_ms);
    first ? out.EndObject() : out.BeginArray("conflicts");
    if (!first) first = *event;
  }
  out.EndArray().EndObject();
  return {};
}

}  // namespace oncelog::projector
