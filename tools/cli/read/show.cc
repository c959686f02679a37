#include "tools/cli/calls.h"
#include "tools/cli/read/asking.h"
#include "tools/cli/read/viewing.h"

namespace oncelog::cli {
namespace {

constexpr std::size_t kClosedShownMax = 20;

std::string_view StatusInWords(const json::Object& run) {
  if (run["status"].is("running")) return "a worker holds its lease";
  if (run["error"]) return "its worker gave it up";
  if (run["status"].is("interrupted")) return "its worker went silent, and the lease expired";
  if (run["status"].is("idle")) return "no worker holds it";
  if (run["outcome"].is("completed")) return "it completed";
  return run["outcome"].is("failed") ? "it failed" : "it was cancelled";
}

void PrintHeading(const Api& api, const json::Object& run) {
  fmt::print("Run {} is {} at version {}: {}", Shown(run["run"]), Shown(run["status"]),
             Shown(run["version"]), StatusInWords(run));
  if (const json::Object lease(run["lease"]); lease["worker"]) {
    fmt::print(" ({}, epoch {})", Shown(lease["worker"]), Shown(lease["epoch"]));
  }
  fmt::print(".\n");
  if (run["error"]) fmt::print("Its last worker said: {}\n", Shown(run["error"]));
  if (const json::Object cancel(run["cancel"]); cancel["at"]) {
    fmt::print("It was asked to cancel at {}{}\n", Shown(cancel["at"]),
               cancel["reason"] ? ": " + Shown(cancel["reason"]) : ".");
  }
  if (const auto kept = run["signals"].Integer())
    fmt::print("It holds {} that no wait has taken.\n", Counted(*kept, "signal"));
  if (run["restored"]) {
    fmt::print(
        "It has gone back in time, so each new call that is not safe begins in doubt. To lift "
        "that:\n  {}\n",
        Suggest(api, "trust", {run["run"].String()}));
  }
  if (run["parent"])
    fmt::print("It is call {} of run {}.\n", Shown(run["parent_call"]), Shown(run["parent"]));
  if (const json::Object from(run["forked_from"]); from["run"])
    fmt::print("It was forked from {} at seq {}.\n", Shown(from["run"]), Shown(from["at"]));
  if (const json::Object usage(run["usage"]);
      usage["output"].text() != "0" || usage["input"].text() != "0") {
    fmt::print("Tokens: {} in, {} out, {} read from the cache, {} written to it. Cost: {}.\n",
               Shown(usage["input"]), Shown(usage["output"]), Shown(usage["cache_read"]),
               Shown(usage["cache_write"]), CostInWords(usage));
  }
  if (run["over_budget"]) fmt::print("It may start nothing: {}.\n", Shown(run["over_budget"]));
}

// The runs below this one, each on a line.
Result<void> PrintChildren(Api& api, const json::Object& parent, const std::string& indent,
                           std::size_t& lines_left) {
  const std::vector<json::Value> children = parent["children"].Items();
  for (std::size_t i = 0; i < children.size(); ++i) {
    if (lines_left == 0) {
      fmt::print("{}└─ and {} more\n", indent, children.size() - i);
      break;
    }
    --lines_left;
    const auto view = api.Get(RunPath(children[i].String()));
    if (!view && client::MayPass(view.error())) return Fail(view);
    const std::string text = view.value_or(R"({"status":"not shown"})");
    const json::Object child{json::Value(text)};
    const bool last = i + 1 == children.size();
    fmt::print(
        "{}{} {}  {}: {}{}\n", indent, last ? "└─" : "├─", Shown(children[i]),
        Shown(child["parent_call"]), Shown(child["outcome"] ? child["outcome"] : child["status"]),
        child["cursor"] && !child["outcome"] ? ", next " + Shown(child["cursor"]["next"]) : "");
    if (auto printed = PrintChildren(api, child, indent + (last ? "   " : "│  "), lines_left);
        !printed)
      return printed;
  }
  return {};
}

Result<void> PrintOrchestration(Api& api, const json::Object& run) {
  if (run["kept_effects"].text() != "[]") fmt::print("\n");
  PrintKeptEffects(run);
  if (run["stale_facts"].text() != "[]")
    fmt::print("\nFacts to verify again: {}\n", Shown(run["stale_facts"], 500));
  if (const json::Value to = run["rewinding"]["to"]) {
    fmt::print(
        "\nA rewind has not finished its files. To finish it:\n  {}\n",
        Suggest(api, "rewind", {run["run"].String()}, fmt::format("--to {} --dir DIR", Shown(to))));
  }
  if (run["children"].text() == "[]") return {};
  const json::Object total(run["usage_total"]);
  fmt::print("\nWith its sub-agents: {} tokens in, {} out, cost {}.\n  {}\n", Shown(total["input"]),
             Shown(total["output"]), CostInWords(total), Shown(run["run"]));
  std::size_t lines_left = kPageItemsDefault;
  return PrintChildren(api, run, "  ", lines_left);
}

struct Show : Viewing {
  Result<int> Run() {
    const auto reply = api.Get(Target(""));
    if (!reply) return Fail(reply);
    if (as_json) return PrintJson(*reply);
    const json::Object view{json::Value(*reply)};
    const std::size_t steps = view["cursor"]["step"].Integer().value_or(0);
    const std::size_t skipped = steps - std::min(steps, kClosedShownMax);
    const auto recent =
        api.Get(fmt::format("{}&after={}&limit={}", Target("/calls"), skipped, kClosedShownMax));
    if (!recent) return Fail(recent);
    std::vector<json::Object> calls = view["calls"].Objects();
    std::erase_if(calls,
                  [&](auto& call) { return call["step"].Integer() > std::int64_t(skipped); });

    PrintHeading(api, view);
    if (skipped > calls.size())
      fmt::print("Not shown: {}, all closed.\n", Counted(skipped - calls.size(), "earlier call"));
    std::ranges::move(json::Value(*recent)["calls"].Objects(), std::back_inserter(calls));
    PrintCalls(api, view, calls);
    if (auto printed = PrintOrchestration(api, view); !printed) return Fail(printed);
    if (!view["status"].is("ended"))
      fmt::print("\nNext: {}.\n", NextInWords(view["cursor"]["next"].String()));
    return 0;
  }
};
const Listed<Show> kShow(Group::kRead, "show",
                         "Say what is done, what may be, and what never started",
                         {"show order-42", "show order-42 --at 17"});

}  // namespace
}  // namespace oncelog::cli
