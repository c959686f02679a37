#include "service/restore.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <future>

#include "base/json_writer.h"
#include "log/rocks_log.h"
#include "service/reindex.h"
#include "service/runs.h"

namespace oncelog::service {
namespace {

namespace fs = std::filesystem;

// The clock keeps two repairs of one copy apart; this keeps a clock that is wrong harmless.
constexpr std::uint64_t kJumpMin = 1'000'000;
// How many runs share one wait for the disk.
constexpr std::size_t kRunsAtOnce = 1000;

Result<void> AddRestored(Transaction& transaction) {
  const projector::State& state = transaction.state();
  const std::uint64_t floor =
      std::max<std::uint64_t>(HighestNumber(state) + kJumpMin, transaction.now());
  const Result<Event> added =
      transaction.Add(fmt::format("oncelog:restored:{}", state.version + 1), "run.restored",
                      json::ObjectOf("reason", "repair", "floor", floor));
  return added ? Result<void>() : Fail(added);
}

// Waits for them all, and returns the first failure.
Result<void> AwaitAll(const std::vector<Runs::Outcome>& outcomes) {
  Result<void> status;
  for (const Runs::Outcome& outcome : outcomes) {
    if (status) status = outcome.result;
    if (!outcome.rests_on) continue;
    const auto done = std::make_shared<std::promise<void>>();
    outcome.rests_on->WhenDone([done] { done->set_value(); });
    done->get_future().wait();
    if (status) status = outcome.rests_on->result().value_or(Result<void>());
  }
  return status;
}

Result<std::size_t> MarkRestoredIn(const fs::path& data) {
  const auto log = log::OpenRocksLog({data});
  if (!log) return Fail(log);
  return MarkRestored(**log, Clock());
}

// In one step, so that there is never a moment at which a server would find no store and make one.
Result<void> Exchange(const fs::path& data, const fs::path& other) {
  const int parent = open(data.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const bool done =
      renameat2(AT_FDCWD, data.c_str(), AT_FDCWD, other.c_str(), RENAME_EXCHANGE) == 0 &&
      fsync(parent) == 0;
  const std::string why = std::generic_category().message(errno);
  if (parent >= 0) close(parent);
  if (done) return {};
  return Fail(Code::kIo,
              "the repaired store was made in {}, but exchanging it with {} failed: {}; move it "
              "there yourself",
              other.native(), data.native(), why);
}

}  // namespace

Result<std::size_t> MarkRestored(log::Log& log, const Clock& clock) {
  if (auto indexed = Reindex(log, false); !indexed) return Fail(indexed);
  const recovery::Tools tools;
  Runs runs(log, tools, clock, 0, [](const auto&, const auto&, const auto&) {});
  std::vector<Runs::Outcome> under_way;
  Result<void> status;
  std::size_t count = 0;
  const std::string prefix = Key(index::kRuns);
  const auto scanned = log.Scan(prefix, "", [&](std::string_view key, std::string_view summary) {
    if (json::Value(summary)["status"].is("ended")) return true;
    under_way.push_back(runs.Transact(std::string(index::RunOf(key, prefix)), AddRestored));
    if (++count % kRunsAtOnce == 0) status = AwaitAll(std::exchange(under_way, {}));
    return status.has_value();
  });
  const Result<void> rest = AwaitAll(under_way);
  for (const Result<void>& result : {status, scanned, rest}) {
    if (!result) return Fail(result);
  }
  return count;
}

Result<Repaired> Repair(const fs::path& data) {
  std::error_code error;
  const fs::path store = fs::canonical(data, error);
  if (error)
    return Fail(Code::kInvalid, "there is no store in {}: {}", data.native(), error.message());
  std::string stamp = FormatTime(Clock().Now());
  std::erase_if(stamp, [](char byte) { return byte == ':' || byte == '-' || byte == '.'; });
  // The new store is built under the name that the damaged one will get.
  const fs::path other = fmt::format("{}.damaged-{}", store.native(), stamp);
  const fs::path scratch = fmt::format("{}.scratch-{}", store.native(), stamp);

  const Result<log::Salvaged> salvaged = log::Salvage(store, other, scratch);
  fs::remove_all(scratch, error);
  const Result<std::size_t> restored = salvaged ? MarkRestoredIn(other) : Fail(salvaged);
  if (!restored) {
    fs::remove_all(other, error);
    return Fail(fmt::format("cannot repair {}", data.native()), restored);
  }
  fs::permissions(other, fs::status(store).permissions(), error);
  if (auto exchanged = Exchange(store, other); !exchanged) return Fail(exchanged);
  return Repaired{*salvaged, *restored, other};
}

}  // namespace oncelog::service
