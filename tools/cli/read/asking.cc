#include "tools/cli/read/asking.h"

#include <filesystem>

#include "base/zone.h"

namespace oncelog::cli {

std::string RunFilter::Query(bool days) const {
  std::error_code gone;
  const std::string folder =
      project == "." ? std::filesystem::current_path(gone).native() : project;
  const bool zoned = tz.empty() && (days || !since.empty() || !until.empty());
  return Parameter("prefix", prefix) + Parameter("label", labels) +
         Parameter("project", gone ? project : folder) + Parameter("since", since) +
         Parameter("until", until) + Parameter("tz", zoned ? LocalZone() : tz);
}

void WarnOfLag(const json::Object& reply) {
  if (const std::int64_t lag = reply["lag"].Integer().value_or(0); lag > 0)
    Complain("the index has yet to read " + Counted(lag, "event"));
}

Result<std::string> AskIndex(Api& api, const client::List& list) {
  json::Writer out;
  out.BeginObject().BeginArray(list.name);
  const auto page = ForEachListed(api, list, [&](json::Value item) {
    out.Add(item);
    return true;
  });
  if (!page) return Fail(page);
  const json::Object last{json::Value(*page)};
  return out.EndArray().Field("cursor", last["cursor"], "lag", last["lag"]).EndObject().Finish();
}

std::string CostInTable(const json::Object& sum) {
  const std::optional<double> cost = sum["cost_usd"].Number();
  if (!cost) return "unknown";
  return fmt::format("{:.4f}{}", *cost, sum["unpriced_turns"].Integer() > 0 ? "+" : "");
}

std::string CostInWords(const json::Object& sum) {
  const std::optional<double> cost = sum["cost_usd"].Number();
  const std::int64_t estimated = sum["estimated_turns"].Integer().value_or(0);
  const std::int64_t unpriced = sum["unpriced_turns"].Integer().value_or(0);
  std::vector<std::string> notes;
  if (estimated > 0) notes.push_back(Counted(estimated, "turn") + " at list prices");
  if (unpriced > 0) notes.push_back(Counted(unpriced, "turn") + " with no price");
  const std::string amount =
      cost ? fmt::format("{}${:.4f}", unpriced > 0 ? "at least " : "", *cost) : "unknown";
  return notes.empty() ? amount : fmt::format("{} ({})", amount, fmt::join(notes, ", "));
}

}  // namespace oncelog::cli
