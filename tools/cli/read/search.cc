// `search` and `stats`, which ask the index.
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/join.hpp>

#include "tools/cli/read/asking.h"

namespace oncelog::cli {
namespace {

void PrintHits(const Api& api, const json::Object& reply) {
  WarnOfLag(reply);
  const std::vector<json::Object> hits = reply["hits"].Objects();
  if (hits.empty()) return fmt::print("No event holds all of those words.\n");
  for (const json::Object& hit : hits) {
    fmt::print("{}  seq {}  {}{}  {}\n    {}\n", Shown(hit["run"]), Shown(hit["seq"]),
               Shown(hit["type"]), hit["tool"] ? ' ' + Shown(hit["tool"]) : "", Shown(hit["at"]),
               Shown(hit["snippet"]));
  }
  fmt::print(
      "\n{}To see the first as it stood:\n  {}\n",
      reply["cursor"] ? "There are more: raise --limit. " : "",
      Suggest(api, "transcript", {hits[0]["run"].String()}, "--at " + Shown(hits[0]["seq"])));
}

struct Search : Remote {
  const Words& words = Option<Words>("WORDS", "All must occur, in any letter case", {Required});
  const std::string& run = Text("--run", "Only this run", {NotEmpty});
  const RunFilter filter{*this};
  const std::string& type = Text("--type", "Only events of this type");
  const std::string& tool = Text("--tool", "Only calls of this tool");
  const std::string& order =
      Text("--order", "By when they happened; or else the last appended first",
           {OneOf({"latest", "earliest"})});
  const std::uint64_t& limit =
      Option<std::uint64_t>("--limit", "At most this many (20)", {Positive}, 20);

  Result<int> Run() {
    const std::string target = "/v1/search?q=" + PercentEncoded(boost::join(words, " ")) +
                               filter.Query() + Parameter("run", run) + Parameter("type", type) +
                               Parameter("tool", tool) + Parameter("order", order);
    return Print(AskIndex(api, {target, "hits", limit}),
                 std::bind_front(PrintHits, std::cref(api)));
  }
};
const Listed<Search> kSearch(Group::kRead, "search",
                             "Find messages, tool inputs and results by their words",
                             {"search ENOENT --type tool.result",
                              R"(search '"order id"' 'refund*' --since 2027-01-01)"});

void PrintStats(const json::Object& reply) {
  WarnOfLag(reply);
  std::vector<json::Object> rows = reply["rows"].Objects();
  if (rows.empty()) return fmt::print("No turn or call matches.\n");
  rows.emplace_back(reply["total"]);
  Rows table(1 + rows.size());
  for (const auto& column : rows.front().members()) {
    // The lines below the table tell of these.
    if (column.name.is("estimated_turns") || column.name.is("unpriced_turns")) continue;
    table[0].push_back(boost::to_upper_copy(Shown(column.name)));
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const json::Value cell = rows[i][column.name.String()];
      std::string& text = table[1 + i].emplace_back(cell ? Shown(cell, 60) : "-");
      if (column.name.is("cost_usd")) text = CostInTable(rows[i]);
    }
  }
  table.back()[0] = "total";
  PrintTable(table);
  const json::Object& total = rows.back();
  if (total["estimated_turns"].Integer() > 0 || total["unpriced_turns"].Integer() > 0)
    fmt::print("\nCost: {}.\n", CostInWords(total));
  if (total["unpriced_turns"].Integer() > 0)
    fmt::print(
        "Where a model has tokens but no price, add it to [prices] in the server's "
        "configuration.\n");
  if (reply["more"].is_true()) fmt::print("Some rows are left out; the total has them all.\n");
}

struct Stats : Remote {
  const std::string& by = Option<std::string>(
      "--by", "Any of day, model, tool, run, label and label:NAME, with commas (day)", {NotEmpty},
      "day");
  const std::string& run = Text("--run", "Only this run", {NotEmpty});
  const RunFilter filter{*this};

  Result<int> Run() {
    return Print(
        api.Get("/v1/stats?by=" + PercentEncoded(by) + Parameter("run", run) + filter.Query(true)),
        PrintStats);
  }
};
const Listed<Stats> kStats(Group::kRead, "stats", "Sum tokens, cost, calls, failures and doubts",
                           {"stats", "stats --by day,model --since 2027-01-01",
                            "stats --by label:team"});

}  // namespace
}  // namespace oncelog::cli
