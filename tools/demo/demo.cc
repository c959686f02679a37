#include "tools/demo/demo.h"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <thread>

#include "base/json_writer.h"
#include "base/scratch.h"
#include "tools/cli/children.h"
#include "tools/cli/output.h"

namespace oncelog::demo {
namespace {

using cli::Api;
using cli::Shown;

// Where the first and the second worker are killed. The third is left alone.
const std::array<std::string, 3> kStalls = {fmt::format("after {}", kRecipients[0]),
                                            fmt::format("before {}", kRecipients[1]), ""};

// Runs a worker to its end, or kills it where it stalls.
Result<void> RunWorker(const WorkerOptions& options) {
  std::vector<std::string> arguments = {"demo-worker", options.mail_url, options.run};
  if (!options.log_url.empty()) arguments.push_back("--log=" + options.log_url);
  if (!options.stall.empty()) arguments.push_back("--stall=" + options.stall);
  const auto worker = cli::StartSelf(arguments);
  if (!worker) return Fail(worker);
  if ((*worker)->ReadLine() == "stalled") (*worker)->Send(SIGKILL);
  const int status = (*worker)->Wait();
  if (status == (options.stall.empty() ? 0 : 128 + SIGKILL)) return {};
  return Fail(Code::kIo, "a worker ended with status {}", status);
}

// Tells the story from what the server and the mail service report, never from what we expect.
class Narrator {
 public:
  Narrator(const std::string& log_url, bool quiet) : log_(log_url), quiet_(quiet) {}

  template <class... Args>
  void Say(fmt::format_string<Args...> text, Args&&... args) const {
    if (!quiet_) fmt::print("{}\n", fmt::format(text, std::forward<Args>(args)...));
    static_cast<void>(std::fflush(stdout));
  }

  // A name that the store does not have yet.
  Result<std::string> NameRun() {
    for (int number = 1;; ++number) {
      run_ = number == 1 ? "demo" : fmt::format("demo-{}", number);
      const auto view = log_.Get(cli::RunPath(run_));
      if (!view) return view.error().code == Code::kNoSuchRun ? Result<std::string>(run_) : view;
    }
  }

  Result<void> TellDoubt() {
    const auto expired = log_.Get(
        fmt::format("{}/events?type=lease.ended&wait_ms=5000&after={}", cli::RunPath(run_), told_));
    if (!expired) return Fail(expired);
    const std::vector<json::Value> ends = json::Value(*expired)["events"].Items();
    if (ends.empty()) return Fail(Code::kTimeout, "the worker's lease did not expire");
    told_ = ends.front()["seq"].Integer().value_or(0);
    const auto view = log_.Get(fmt::format("{}?at={}", cli::RunPath(run_), told_));
    if (!view) return Fail(view);
    for (const json::Value call : json::Value(*view)["calls"].Items()) {
      Say("  Its lease expires. The log has a permission and no result:\n    {} is {} (key {})",
          Shown(call["call"]), Shown(call["state"]), Shown(call["key"]));
    }
    return {};
  }

  Result<void> TellProgress() {
    const auto page = log_.Get(fmt::format("{}/events?after={}", cli::RunPath(run_), told_));
    if (!page) return Fail(page);
    for (const json::Value event : json::Value(*page)["events"].Items()) {
      const json::Object data(event["data"]);
      if (event["type"].is("tool.probe")) {
        Say("  oncelog asks the mail service about that key: {}{}.", Shown(data["answer"]),
            data["sealed"] ? ", and sealed against a late request" : "");
      } else if (event["type"].is("tool.settled")) {
        Say("    {} is settled as {}, so it {}.", Shown(data["call"]), Shown(data["outcome"]),
            data["outcome"].is("not_done") ? "may be sent now" : "is not sent again");
      } else if (event["type"].is("tool.result")) {
        Say("  It sends {} ({}).", Shown(data["call"]), Shown(data["content"]));
      }
    }
    return {};
  }

 private:
  Api log_;
  const bool quiet_;
  std::string run_;
  std::int64_t told_ = 0;
};

Result<void> WithOncelog(Narrator& narrator, WorkerOptions worker) {
  narrator.Say("The job: send one mail to each of {} addresses, while its worker is killed twice.",
               kRecipients.size());
  for (std::size_t life = 0; life < kStalls.size(); ++life) {
    worker.stall = kStalls.at(life);
    narrator.Say("\nWorker {} {} the run.", life + 1, life == 0 ? "begins" : "resumes");
    if (auto ran = RunWorker(worker); !ran) return ran;
    if (auto told = narrator.TellProgress(); !told) return told;
    if (worker.stall.empty()) break;
    const std::size_t space = worker.stall.find(' ');
    narrator.Say("  SIGKILL, just {} the mail to {} goes out.", worker.stall.substr(0, space),
                 worker.stall.substr(space + 1));
    if (auto told = narrator.TellDoubt(); !told) return told;
  }
  return {};
}

// The same job and the same kills, against a mail service of its own. Returns that one's count.
Result<std::string> WithPlainRetry(const std::filesystem::path& progress) {
  const auto mail = cli::StartListener({"demo-mail"});
  if (!mail) return Fail(mail);
  for (const std::string& stall : kStalls) {
    if (auto ran = RunWorker({mail->url, "", progress, stall}); !ran) return Fail(ran);
  }
  return Api(mail->url).Get("/count");
}

void PrintCounts(json::Value ours, json::Value plain) {
  fmt::print("\nMails sent, by the mail service's own count:\n");
  std::vector<std::vector<std::string>> rows = {{"", "to", "with oncelog", "with a plain retry"}};
  for (const std::string_view to : kRecipients) {
    rows.push_back({"", std::string(to), Shown(ours[to]), Shown(plain[to])});
  }
  cli::PrintTable(rows);
}

}  // namespace

Result<int> Demo(const std::string& data, bool json) {
  const ScratchDirectory scratch;
  const auto mail = cli::StartListener({"demo-mail"});
  if (!mail) return Fail(mail);
  const std::string config = scratch.path() / "oncelog.toml";
  std::ofstream(config) << fmt::format("[tools.send_mail]\nprobe_url = \"{}/probe\"\n", mail->url);
  const auto server =
      cli::StartListener({"serve", "--listen", "127.0.0.1:0", "--config", config, "--data",
                          data.empty() ? (scratch.path() / "data").native() : data});
  if (!server) return Fail(server);

  Narrator narrator(server->url, json);
  const Result<std::string> run = narrator.NameRun();
  if (!run) return Fail(run);
  if (auto played = WithOncelog(narrator, {mail->url, server->url, *run, ""}); !played)
    return Fail(played);
  server->process->Send(SIGTERM);
  server->process->Wait();
  const Result<std::string> ours = Api(mail->url).Get("/count");
  if (!ours) return Fail(ours);
  const Result<std::string> plain = WithPlainRetry(scratch.path() / "progress");
  if (!plain) return Fail(plain);

  const json::Value count(*ours);
  if (json) {
    cli::PrintJson(
        json::ObjectOf("run", *run, "oncelog", count, "plain_retry", json::Value(*plain)));
  } else {
    PrintCounts(count, json::Value(*plain));
  }
  if (!data.empty()) {
    narrator.Say("\nTo look at the run:\n  oncelog serve --data {}\n  oncelog events {}",
                 cli::ShellWord(data), *run);
  }
  return std::ranges::all_of(kRecipients, [&](auto to) { return count[to].Integer() == 1; }) ? 0
                                                                                             : 1;
}

}  // namespace oncelog::demo
