// `result` and `watch`.
#include "tools/cli/command.h"

namespace oncelog::cli {
namespace {

struct ResultOf : Remote {
  const std::string& run = Text("RUN", "The run's id", {Required, NotEmpty});
  const std::int64_t& timeout_ms =
      Option<std::int64_t>("--timeout", "Give up after so long, such as 30s; else it waits",
                           {WithUnit, ShownAs("TIME")});

  Result<int> Run() {
    const Millis deadline = Clock().Steady() + (timeout_ms > 0 ? timeout_ms : kDurationMsMax);
    for (Millis left = 0; left >= 0; left = deadline - Clock().Steady()) {
      const std::string target = RunPath(run) + "/events?type=run.ended";
      const auto page = left == 0 ? api.Get(target) : AwaitPage(api, target, left);
      if (!page) return Fail(page);
      if (const json::Value end = json::Value(*page).At("/events/0/data"))
        return Say(json::Object(end), end);
    }
    return Fail(Code::kTimeout, "run '{}' has not ended yet", run);
  }

  int Say(const json::Object& end, json::Value text) const {
    const bool completed = end["outcome"].is("completed");
    if (as_json) return PrintJson(text.text()) + (completed ? 0 : 1);
    if (completed && end["value"]) return PrintJson(Printable(end["value"].text()));
    const json::Value words = end["reason"] ? end["reason"] : end["content"];
    fmt::print("Run {} has ended as {}{}\n", Printable(run), Shown(end["outcome"]),
               words ? ": " + Shown(words) : ".");
    return completed ? 0 : 1;
  }
};
const Listed<ResultOf> kResult(
    Group::kRead, "result",
    "Wait for a run's end, and print its value; exits 1 unless it completed",
    {"result ticket-7", "result ticket-7 --timeout 30s"});

struct Watch : Remote {
  const std::string& run = Text("RUN", "The run's id", {Required, NotEmpty});
  const std::int64_t& after =
      Option<std::int64_t>("--after", "Begin after this seq", {NotNegative});

  // A terminal cannot take words back, so a part that was dropped is marked.
  static void PrintItem(const json::Object& item, std::string& open_part) {
    const bool text = item["type"].is("text");
    if (!open_part.empty() && (!text || open_part != item["part"].text())) fmt::print("\n");
    open_part = text ? item["part"].text() : "";
    if (text) fmt::print("{}", Printable(item["text"].String(), std::string::npos, true));
    if (item["type"].is("drop")) fmt::print("[That was cut off, and does not count.]\n");
    if (item["type"].is("end")) fmt::print("[The run has ended as {}.]\n", Shown(item["outcome"]));
  }

  Result<int> Run() {
    std::string open_part;
    std::string place = std::to_string(after);
    for (bool first = true;; first = false) {
      const std::string target = RunPath(run) + "/watch?after=" + place;
      const auto page = first ? api.Get(target) : AwaitPage(api, target);
      if (!page) return Fail(page);
      for (const json::Value value : json::Value(*page)["events"].Items()) {
        const json::Object item(value);
        as_json ? void(PrintJson(value.text())) : PrintItem(item, open_part);
        if (item["type"].is("end")) return 0;
        place = item["seq"].text();
      }
      if (std::fflush(stdout) != 0) return Fail(Code::kIo, "cannot write to standard output");
    }
  }
};
const Listed<Watch> kWatch(Group::kRead, "watch", "Print the text that a run emits, until it ends",
                           {"watch ticket-7"});

}  // namespace
}  // namespace oncelog::cli
