#include "tools/bench/bench.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "base/json_writer.h"
#include "base/random.h"
#include "base/scratch.h"
#include "tools/cli/children.h"
#include "tools/cli/output.h"

namespace oncelog::bench {
namespace {

using Seconds = std::chrono::duration<double>;

// The floor under any durable log: append to a file, and sync it.
Result<Rate> MeasureDisk(const std::filesystem::path& file, const Options& options) {
  const std::string text = RandomText(options.bytes);
  const int out = open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  std::vector<double> times;
  double total = 0;
  bool good = out >= 0;
  while (good && total < options.seconds / 3) {
    const auto began = std::chrono::steady_clock::now();
    good = write(out, text.data(), text.size()) == std::ssize(text) && fdatasync(out) == 0;
    const double took = Seconds(std::chrono::steady_clock::now() - began).count();
    total += took;
    times.push_back(1000 * took);
  }
  if (out >= 0) close(out);
  if (!good) return Fail(Code::kIo, "cannot write and sync {}", file.native());
  return Summarise(std::move(times), total);
}

double Rounded(double number) { return std::round(number * 1000) / 1000; }

// The same figures as a table and as JSON.
class Report {
 public:
  explicit Report(std::vector<std::string> heading) : rows_{std::move(heading)} {
    json_.BeginObject().BeginArray("results");
  }

  void Add(std::string_view work, std::size_t clients, const Rate& rate) {
    rows_.push_back({std::string(work), std::to_string(clients),
                     fmt::format("{:.0f}", rate.per_second), fmt::format("{:.2f}", rate.p50_ms),
                     fmt::format("{:.2f}", rate.p99_ms)});
    json_.Add(json::Value(json::ObjectOf("work", work, "clients", clients, "per_second",
                                         std::round(rate.per_second), "p50_ms",
                                         Rounded(rate.p50_ms), "p99_ms", Rounded(rate.p99_ms))));
  }

  void Add(std::size_t events, const ColdResume& resume) {
    rows_.push_back({std::to_string(events), fmt::format("{:.2f}", resume.ms),
                     fmt::format("{:.1f}", resume.resident_mib)});
    json_.Add(json::Value(json::ObjectOf("work", "cold resume", "events", events, "ms",
                                         Rounded(resume.ms), "resident_mib",
                                         Rounded(resume.resident_mib))));
  }

  int Print(bool json) {
    if (json) return cli::PrintJson(json_.EndArray().EndObject().Finish());
    cli::PrintTable(rows_);
    return 0;
  }

 private:
  std::vector<std::vector<std::string>> rows_;
  json::Writer json_;
};

Result<int> BenchResumes(const std::filesystem::path& scratch, const Options& options) {
  Report report({"EVENTS", "COLD RESUME MS", "SERVER'S PEAK MIB"});
  for (const std::size_t events : options.resume_events) {
    const ScratchDirectory data(scratch);
    const auto resume = MeasureColdResume(data.path(), events, options.bytes);
    if (!resume) return Fail(resume);
    report.Add(events, *resume);
  }
  return report.Print(options.json);
}

}  // namespace

std::string RandomText(std::size_t bytes) {
  constexpr std::string_view kLetters =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789 .";
  std::string text;
  while (text.size() < bytes) {
    for (const std::uint8_t byte : Random()) text += kLetters[byte % kLetters.size()];
  }
  return text.erase(bytes);
}

Rate Summarise(std::vector<double> times, double seconds) {
  if (times.empty()) return {};
  std::ranges::sort(times);
  return {static_cast<double>(times.size()) / seconds, times[times.size() / 2],
          times[times.size() * 99 / 100]};
}

Result<int> Bench(const Options& options) {
  // Not the system's temporary directory, which is often in memory.
  const ScratchDirectory scratch(options.directory.empty() ? "." : options.directory);
  if (!options.resume_events.empty()) return BenchResumes(scratch.path(), options);

  Result<cli::Listener> server = cli::Listener{nullptr, options.url};
  if (options.url.empty()) {
    server =
        cli::StartListener({"serve", "--listen", "127.0.0.1:0", "--data", scratch.path() / "data"});
    if (!server) return Fail(server);
  } else if (const auto up = cli::Api(options.url).Get("/healthz"); !up) {
    return Fail(up);
  }
  fmt::print(stderr, "Measuring {}, with {} bytes in each append or result.\n",
             options.url.empty() ? "a server of our own" : options.url + " in runs named bench-…",
             options.bytes);
  Report report({"WORK", "CLIENTS", "PER SECOND", "P50 MS", "P99 MS"});
  const Result<Rate> disk = MeasureDisk(scratch.path() / "disk", options);
  if (!disk) return Fail(disk);
  report.Add("disk syncs", 1, *disk);
  for (const Work work : {Work::kAppends, Work::kSteps}) {
    for (const std::size_t clients : options.clients) {
      const Result<Rate> rate = MeasureLoad(server->url, work, clients, options);
      if (!rate) return Fail(rate);
      report.Add(work == Work::kAppends ? "appends" : "tool steps", clients, *rate);
    }
  }
  return report.Print(options.json);
}

}  // namespace oncelog::bench
