// `runs` and `events`.
#include "tools/cli/read/asking.h"

namespace oncelog::cli {
namespace {

std::string LabelsOf(json::Value labels) {
  std::string text;
  for (const json::Object all(labels); const auto& [name, value] : all.members()) {
    if (name.is("project")) continue;  // It has a column.
    text += fmt::format("{}{}:{}", text.empty() ? "" : " ", Shown(name, 30), Shown(value, 40));
  }
  return text;
}

// It leaves out a column that no run has a value for.
Rows TableOfRuns(const std::vector<json::Object>& runs) {
  const auto any = [&](const char* name) {
    return std::ranges::any_of(
        runs, [&](const json::Object& run) { return static_cast<bool>(run[name]); });
  };
  const bool costs = any("sums");
  const bool projects = any("project");
  const bool titles = any("title");
  Rows rows = {{"RUN", "STATUS", "VERSION", "UPDATED"}};
  if (costs) rows[0].emplace_back("COST_USD");
  if (projects) rows[0].emplace_back("PROJECT");
  if (titles) rows[0].emplace_back("TITLE");
  rows[0].emplace_back("LABELS");
  for (const json::Object& run : runs) {
    const auto text = [&](const char* name) { return run[name] ? Shown(run[name], 60) : "-"; };
    rows.push_back({Shown(run["run"]), Shown(run["status"]), Shown(run["version"]),
                    Shown(run[run["active_at"] ? "active_at" : "updated_at"])});
    if (costs) rows.back().push_back(CostInTable(json::Object(run["sums"])));
    if (projects) rows.back().push_back(text("project"));
    if (titles) rows.back().push_back(text("title"));
    rows.back().push_back(LabelsOf(run["labels"]));
  }
  return rows;
}

struct Runs : Remote {
  const std::string& status = Text("--status", "Only runs with this status",
                                   {OneOf({"running", "interrupted", "idle", "ended"})});
  const std::string& outcome =
      Text("--outcome", "Only runs that ended so", {OneOf({"completed", "failed", "cancelled"})});
  const RunFilter runs{*this};
  const std::string& order =
      Text("--order", "By id, or with the highest of that first (id)",
           {OneOf({"id", "recent", "started", "cost", "calls", "failures"})});
  const std::uint64_t& limit = Option<std::uint64_t>("--limit", "At most this many", {Positive});

  Result<int> Run() {
    const std::string filter =
        Parameter("status", status) + Parameter("outcome", outcome) + runs.Query();
    const std::string query = filter + Parameter("order", order);
    Result<std::string> reply = AskIndex(api, {"/v1/runs?details=true" + query, "runs", limit});
    if (!reply && reply.error().code == Code::kSearchOff)
      reply = WholeList(api, {"/v1/runs?" + query, "runs", limit});
    return Print(reply, [&](const json::Object& list) {
      WarnOfLag(list);
      const auto begin =
          Suggest(api, "append", {"my-run", "user.message", R"({"content":"Hello"})"});
      PrintTable(TableOfRuns(list["runs"].Objects()),
                 filter.empty() ? "No runs yet. To begin one:\n  " + begin : "No run matches.");
    });
  }
};
const Listed<Runs> kRuns(Group::kRead, "runs", "List runs",
                         {"runs", "runs --status interrupted --label team:billing",
                          "runs --project . --since 2027-01-01 --order cost"});

void PrintEvent(json::Value value, bool with_run) {
  const json::Object event(value);
  fmt::print("{}{:>6}  {}  {:<18} {}\n", with_run ? Shown(event["run"]) + "  " : "",
             Shown(event["seq"]), Shown(event["at"]), Shown(event["type"]),
             Shown(event["data"], 160));
}

struct Events : Remote {
  const std::string& run = Text("RUN", "The run's id; leave it out for the feed", {NotEmpty});
  const std::string& after = Text("--after", "Begin after this seq, or this cursor of the feed");
  const std::string& type = Text("--type", "Only events of this type");
  const std::uint64_t& limit = Option<std::uint64_t>("--limit", "At most this many", {Positive});
  const bool& follow = Flag("-f,--follow", "Go on printing new events as they come");

  Result<int> Run() {
    const bool feed = run.empty();
    const std::string path = feed ? "/v1/events" : RunPath(run) + "/events";
    std::string place = after;
    bool following = false;
    for (std::size_t count = 0; limit == 0 || count < limit; following = follow) {
      const std::string query =
          Parameter("type", type) + Parameter(feed ? "cursor" : "after", place);
      const std::string target =
          fmt::format("{}?limit={}{}", path, client::PageLimit(limit, count), query);
      const auto page = following ? AwaitPage(api, target) : api.Get(target);
      if (!page) return Fail(page);
      const json::Object reply{json::Value(*page)};
      const std::vector<json::Value> events = reply["events"].Items();
      for (const json::Value event : events)
        as_json ? void(PrintJson(event.text())) : PrintEvent(event, feed);
      if (std::fflush(stdout) != 0) return Fail(Code::kIo, "cannot write to standard output");
      if (events.empty() && !follow) break;
      count += events.size();
      if (feed) place = reply["cursor"].String();
      if (!feed && !events.empty()) place = events.back()["seq"].text();
    }
    return 0;
  }
};
const Listed<Events> kEvents(Group::kRead, "events", "Print a run's events, or all runs'",
                             {"events order-42", "events --follow --type tool.settled",
                              "events order-42 --after 100 --json"});

}  // namespace
}  // namespace oncelog::cli
