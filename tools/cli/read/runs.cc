// `runs` and `events`.
#include "tools/cli/command.h"

namespace oncelog::cli {
namespace {

std::string LabelsOf(json::Value labels) {
  std::string text;
  for (const json::Object all(labels); const auto& [name, value] : all.members()) {
    text += fmt::format("{}{}:{}", text.empty() ? "" : " ", Shown(name, 30), Shown(value, 40));
  }
  return text;
}

struct Runs : Remote {
  const std::string& status = Text("--status", "Only runs with this status",
                                   {OneOf({"running", "interrupted", "idle", "ended"})});
  const Words& labels = Option<Words>("--label", "Only runs with this NAME:VALUE; may be repeated");
  const std::string& prefix = Text("--prefix", "Only runs whose id begins with this");
  const std::uint64_t& limit = Option<std::uint64_t>("--limit", "At most this many", {Positive});

  Result<int> Run() {
    const std::string filter =
        Parameter("status", status) + Parameter("prefix", prefix) + Parameter("label", labels);
    return Print(
        WholeList(api, {"/v1/runs?" + filter, "runs", limit}), [&](const json::Object& list) {
          Rows rows = {{"RUN", "STATUS", "VERSION", "UPDATED", "LABELS"}};
          for (const json::Object& run : list["runs"].Objects()) {
            rows.push_back({Shown(run["run"]), Shown(run["status"]), Shown(run["version"]),
                            Shown(run["updated_at"]), LabelsOf(run["labels"])});
          }
          const auto begin =
              Suggest(api, "append", {"my-run", "user.message", R"({"content":"Hello"})"});
          PrintTable(rows,
                     filter.empty() ? "No runs yet. To begin one:\n  " + begin : "No run matches.");
        });
  }
};
const Listed<Runs> kRuns(Group::kRead, "runs", "List runs",
                         {"runs", "runs --status interrupted --label team:billing"});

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
