// `calls`, which lists the calls of all runs.
#include "tools/cli/read/asking.h"

namespace oncelog::cli {
namespace {

// A command on one line, or each file, address or query on its own.
std::vector<std::string> TargetLines(const json::Object& call) {
  constexpr std::size_t kCommandCharactersMax = 200;
  const std::string target = call["target"].String();
  if (target.empty()) return {"-"};
  if (call["kind"].is("command")) return {Printable(target, kCommandCharactersMax)};
  std::vector<std::string> lines;
  for (std::size_t from = 0; from < target.size();) {
    const std::size_t end = std::min(target.find('\n', from), target.size());
    lines.push_back(Printable(target.substr(from, end - from)));
    from = end + 1;
  }
  return lines;
}

void PrintListedCalls(const json::Object& reply) {
  WarnOfLag(reply);
  Rows rows = {{"AT", "RUN", "SEQ", "STATE", "MS", "TOOL", "KIND", "TARGET"}};
  for (const json::Object& call : reply["calls"].Objects()) {
    for (const std::string& line : TargetLines(call)) {
      rows.push_back({Shown(call["at"]), Shown(call["run"]), Shown(call["seq"]),
                      Shown(call["state"]), call["duration_ms"] ? Shown(call["duration_ms"]) : "-",
                      Shown(call["tool"], 40), Shown(call["kind"]), line});
    }
  }
  PrintTable(rows, "No call matches.");
  if (reply["cursor"]) fmt::print("\nThere are more: raise --limit, or give --all.\n");
}

struct ListCalls : Remote {
  const std::string& run = Text("--run", "Only this run", {NotEmpty});
  const RunFilter filter{*this};
  const Words& tools =
      Option<Words>("--tool", "Only calls of this tool; may be repeated", {OneAtATime});
  const Words& states =
      Option<Words>("--state", "Only these states, such as failed,maybe_done", {OneAtATime});
  const Words& kinds =
      Option<Words>("--kind", "Only these of command, read, edit, web and other", {OneAtATime});
  const std::string& target =
      Text("--target", "Only calls whose file, command or address holds this", {NotEmpty});
  const std::int64_t& at_least = Option<std::int64_t>(
      "--min-duration", "Only calls that took this long, such as 30s", {WithUnit}, -1);
  const std::int64_t& at_most =
      Option<std::int64_t>("--max-duration", "Only calls that took no longer", {WithUnit}, -1);
  const std::string& order =
      Text("--order", "Which come first (latest)", {OneOf({"latest", "earliest", "slowest"})});
  const std::uint64_t& limit =
      Option<std::uint64_t>("--limit", "At most this many (100)", {Positive}, 100);
  const bool& all = Flag("--all", "However many there are", {Excludes("--limit")});

  Result<int> Run() {
    const auto bound = [](const char* name, std::int64_t ms) {
      return Parameter(name, ms >= 0 ? std::to_string(ms) : "");
    };
    const std::string query = filter.Query() + Parameter("run", run) + Parameter("tool", tools) +
                              Parameter("state", states) + Parameter("kind", kinds) +
                              Parameter("target", target) + bound("min_duration_ms", at_least) +
                              bound("max_duration_ms", at_most) + Parameter("order", order);
    return Print(AskIndex(api, {"/v1/calls?" + query, "calls", all ? 0 : limit}), PrintListedCalls);
  }
};
const Listed<ListCalls> kListCalls(Group::kRead, "calls",
                                   "List the calls of all runs, with what each ran or touched",
                                   {"calls --state failed",
                                    "calls --kind edit,command --project . --since 2027-01-01",
                                    "calls --order slowest --limit 10"});

}  // namespace
}  // namespace oncelog::cli
