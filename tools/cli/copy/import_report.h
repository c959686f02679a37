#pragma once

#include <unistd.h>

#include <filesystem>
#include <set>

#include "tools/cli/output.h"

namespace oncelog::cli {

// What --follow remembers of a file.
struct Watched {
  std::optional<std::pair<std::uintmax_t, std::filesystem::file_time_type>> stamp;
  std::uint64_t lines_told = 0;
  std::string failure;
};

// What one pass of `import` over its files tells, as it goes and at its end.
class ImportReport {
 public:
  ImportReport(bool as_json, bool following) : as_json_(as_json), following_(following) {}

  // What follows is about this file. `watched` must stay until the next one.
  void Begin(const std::string& path, Watched& watched) {
    name_ = path == "-" ? "standard input" : path;
    lines_told_ = watched.lines_told;
    watched_ = &watched;
  }

  void End(const Result<void>& imported) {
    ClearBar();
    if (imported) {
      ++files_;
      return watched_->failure.clear();
    }
    const std::string& why = imported.error().message;
    if (imported.error().code == Code::kUnreachable) return;
    if (imported.error().code == Code::kErased) return Note(0, "skipped: " + why);
    if (std::exchange(watched_->failure, why) == why) return;
    failures_.push_back(json::ObjectOf("file", Printable(name_), "detail", Printable(why)));
    Note(0, why);
  }

  void Progress(double fraction) {
    constexpr int kWidth = 25;
    const int percent = static_cast<int>(fraction * 100);
    if (!bar_ || std::exchange(percent_, percent) == percent) return;
    fmt::print(stderr, "\r[{:<{}}] {:3}% {}", std::string(percent * kWidth / 100, '#'), kWidth,
               percent, Printable(std::filesystem::path(name_).filename().string(), 42));
  }

  // The run holds the file's records. `events` of them are new.
  void Added(const std::string& run, std::size_t events) {
    if (known_runs_.insert(run).second) runs_.push_back(run);
    events_ += events;
  }

  void Masked(std::size_t count) { masked_ += count; }
  void Upgraded(const std::string& run) {
    upgraded_.insert(run);
    outdated_.erase(run);
  }
  // An earlier version imported the run, and it stays as it was.
  void Outdated(const std::string& run) {
    Added(run, 0);
    outdated_.insert(run);
  }

  // In place of End, for a file in a folder that is no history that can be read.
  void PassOver(std::string_view why) {
    if (std::exchange(watched_->failure, why) == why) return;
    passed_over_.push_back(json::ObjectOf("file", Printable(name_), "detail", why));
    Note(0, fmt::format("passed over: {}", why));
  }

  // `unfinished`: the line is the last, and may still be being written.
  void Skipped(std::uint64_t line, std::string_view why, bool unfinished = false) {
    if (line <= lines_told_ || (following_ && unfinished)) return;
    if (++skipped_ <= kLinesNamedMax) {
      skipped_lines_.push_back(
          json::ObjectOf("file", Printable(name_), "line", line, "detail", why));
      Note(line, fmt::format("skipped: {}", why));
    }
    watched_->lines_told = line;
  }

  // `line` is 0 for the file as a whole.
  void Note(std::uint64_t line, std::string_view what) {
    ClearBar();
    Complain(fmt::format("{}{}: {}", name_, line > 0 ? fmt::format(":{}", line) : "", what));
  }

  bool has_news() const { return events_ + skipped_ + failures_.size() > 0; }

  // Returns the exit status.
  Result<int> Finish(Api& api) const {
    std::size_t doubts = 0;
    Rows rows = {{"RUN", "CALL", "TOOL", "INPUT"}};
    for (const std::string& run : runs_) {
      const auto view = api.Get(RunPath(run));
      if (!view) return Fail(view);
      for (const json::Object& call : json::Value(*view)["calls"].Objects()) {
        if (!call["state"].is("maybe_done") || ++doubts > kDoubtsShownMax) continue;
        rows.push_back(
            {Printable(run), Shown(call["call"]), Shown(call["tool"]), Shown(call["input"], 50)});
      }
    }
    as_json_ ? PrintAsJson(doubts) : PrintSummary(api, doubts, rows);
    static_cast<void>(std::fflush(stdout));
    const bool fruitless = files_ == 0 && !passed_over_.empty();
    return failures_.empty() && !fruitless ? 0 : 1;
  }

 private:
  // Past these, it only counts.
  static constexpr std::size_t kLinesNamedMax = 1000;
  static constexpr std::size_t kDoubtsShownMax = 20;

  void ClearBar() {
    if (std::exchange(percent_, -1) >= 0) fmt::print(stderr, "\r\x1b[K");
  }

  void PrintAsJson(std::size_t doubts) const {
    const std::vector<json::Value> lines(skipped_lines_.begin(), skipped_lines_.end());
    const std::vector<json::Value> failed(failures_.begin(), failures_.end());
    const std::vector<json::Value> passed_over(passed_over_.begin(), passed_over_.end());
    PrintJson(json::ObjectOf("runs", runs_, "skipped", skipped_, "events", events_, "in_doubt",
                             doubts, "skipped_lines", lines, "failed", failed, "passed_over",
                             passed_over, "masked", masked_, "upgraded", upgraded_, "outdated",
                             outdated_));
  }

  void PrintSummary(const Api& api, std::size_t doubts, const Rows& rows) const {
    fmt::print("Read {} into {}: {}.\n", Counted(files_, "file"),
               runs_.size() == 1 ? "run " + Printable(runs_[0]) : Counted(runs_.size(), "run"),
               Counted(events_, "new event"));
    if (masked_ > 0) fmt::print("Masked {}.\n", Counted(masked_, "secret"));
    if (!upgraded_.empty()) fmt::print("Upgraded {}.\n", Counted(upgraded_.size(), "run"));
    if (!outdated_.empty()) {
      fmt::print("Left {} from an earlier version unchanged; see `oncelog import --upgrade`.\n",
                 Counted(outdated_.size(), "run"));
    }
    if (!passed_over_.empty())
      fmt::print("Passed over {}.\n", Counted(passed_over_.size(), "file"));
    if (skipped_ > 0) fmt::print("Skipped {}.\n", Counted(skipped_, "line"));
    if (!failures_.empty()) fmt::print("{} failed.\n", Counted(failures_.size(), "file"));
    if (doubts == 0) return;
    fmt::print("\n{} in doubt, with no result in the history:\n", Counted(doubts, "call"));
    PrintTable(rows);
    if (doubts > kDoubtsShownMax) fmt::print("and {} more.\n", doubts - kDoubtsShownMax);
    fmt::print("\nLook closer with: {}\n", Suggest(api, "show", {rows[1][0]}));
  }

  const bool as_json_;
  const bool following_;
  const bool bar_ = !as_json_ && isatty(STDERR_FILENO) == 1;
  int percent_ = -1;

  // The file being read.
  std::string name_;
  Watched* watched_ = nullptr;
  std::uint64_t lines_told_ = 0;

  std::vector<std::string> runs_;
  std::set<std::string> known_runs_;
  std::size_t files_ = 0;
  std::size_t events_ = 0;
  std::size_t skipped_ = 0;
  std::vector<std::string> skipped_lines_;
  std::vector<std::string> failures_;
  std::vector<std::string> passed_over_;
  std::size_t masked_ = 0;
  std::set<std::string> upgraded_;
  std::set<std::string> outdated_;
};

}  // namespace oncelog::cli
