#include "formats/charges.h"

namespace oncelog::formats {

std::optional<Millis> SourceTime(json::Value meta) {
  const json::Value at = meta["at"];
  // As seconds this is the year 5138, and as milliseconds 1973.
  constexpr double kSecondsMax = 1e11;
  double time = at.Number().value_or(0);
  if (time < kSecondsMax) time *= 1000;
  if (at.is_string()) time = static_cast<double>(ParseTime(at.String()).value_or(0));
  if (time <= 0 || time >= 1000 * kSecondsMax) return std::nullopt;
  return static_cast<Millis>(time);
}

Result<std::string> ModelFinder::OfAgent(Seq configured) const {
  if (configured == 0) return "";
  const Result<Event> event = view.read(configured);
  if (!event) return Fail(event);
  return event->data()["agent"]["model"].String();
}

Result<std::string> ModelFinder::OfTurn(Seq request, const projector::Turn& latest) const {
  for (const Seq seq : {latest.seq == request ? latest.done : 0, request}) {
    if (seq == 0) continue;
    const Result<Event> event = view.read(seq);
    if (!event) return Fail(event);
    if (std::string model = event->data()["model"].String(); !model.empty()) return model;
  }
  const Result<Seq> agent = view.state.agent < request ? view.state.agent : agent_before(request);
  return agent ? OfAgent(*agent) : Fail(agent);
}

Result<std::string> ModelFinder::OfCharge(json::Value data, const projector::Turn& latest) const {
  if (std::string model = data["model"].String(); !model.empty()) return model;
  return latest.seq != 0 ? OfTurn(latest.seq, latest) : OfAgent(view.state.agent);
}

prices::Use UseOf(const projector::Usage& usage, json::Value data, std::uint64_t earlier_prompt) {
  const json::Object told(data["usage"]);
  prices::Use use{{usage.input, usage.output, usage.cache_read, usage.cache_write},
                  earlier_prompt,
                  told["service_tier"].String(),
                  data["for"].is("session")};
  for (std::size_t unit = prices::kCacheWrite1h; unit < prices::kUnits; ++unit) {
    constexpr std::int64_t kCountMax = std::int64_t{1} << 32;
    use.counts.at(unit) = std::clamp<std::int64_t>(
        told[prices::kUnitNames.at(unit).name].Integer().value_or(0), 0, kCountMax);
  }
  return use;
}

}  // namespace oncelog::formats
