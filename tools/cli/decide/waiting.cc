#include "tools/cli/decide/waiting.h"

#include <fmt/format.h>

#include "tools/cli/calls.h"

namespace oncelog::cli {
namespace {

std::string Age(json::Value since) {
  const Millis now = Clock().Now();
  const Millis seconds = std::max<Millis>(now - ParseTime(since.String()).value_or(now), 0) / 1000;
  if (seconds < 120) return fmt::format("{}s", seconds);
  if (seconds < 7200) return fmt::format("{}m", seconds / 60);
  return seconds < 172'800 ? fmt::format("{}h", seconds / 3600)
                           : fmt::format("{}d", seconds / 86'400);
}

}  // namespace

Result<std::string> Waiting::List(std::string_view route) {
  const std::string age = older_than_ms > 0 ? std::to_string(older_than_ms) : "";
  Result<std::string> list =
      WholeList(api, {fmt::format("{}?{}{}{}", route, Parameter("tool", tool),
                                  Parameter("prefix", prefix), Parameter("older_than_ms", age)),
                      "calls"});
  if (!list) return list;
  const json::Value calls = json::Value(*list)["calls"];
  return json::ObjectOf("calls", calls, "total", calls.Items().size());
}

std::string Waiting::Filters() const {
  return (tool.empty() ? "" : " --tool=" + ShellWord(tool)) +
         (prefix.empty() ? "" : " --prefix=" + ShellWord(prefix));
}

void PrintWaiting(const std::vector<json::Object>& calls, std::string (*why)(const json::Object&)) {
  Rows rows = {{"RUN", "STEP", "CALL", "TOOL", "AGE", "INPUT", "WHY"}};
  for (const json::Object& call : calls) {
    rows.push_back({Shown(call["run"]), Shown(call["step"]), Shown(call["call"]),
                    Shown(call["tool"]), Age(call["since"]), Printable(call["input"].text(), 60),
                    why(call)});
  }
  PrintTable(rows);
}

std::string DoubtInALine(const json::Object& call) {
  std::vector<std::string> parts;
  if (call["error"]) parts.push_back("error: " + Shown(call["error"], 100));
  if (call["probe"]) parts.push_back("probe: " + ProbeInWords(call["probe"]));
  if (const std::string outlook = OutlookOf(call); !outlook.empty()) parts.push_back(outlook);
  return fmt::to_string(fmt::join(parts, "; "));
}

}  // namespace oncelog::cli
