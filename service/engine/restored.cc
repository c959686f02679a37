#include "service/engine/restored.h"

#include "service/engine/timed/clock_jumps.h"

namespace oncelog::service {
namespace {

// The clock keeps two repairs of one copy apart; this keeps a clock that is wrong harmless.
constexpr std::uint64_t kJumpMin = 1'000'000;
// How many runs share one wait for the disk.
constexpr std::size_t kRunsAtOnce = 1000;

}  // namespace

Result<void> AddRestored(Transaction& transaction, std::string_view reason, Millis lost_since) {
  const projector::State& state = transaction.state();
  const Result<Epoch> epoch = transaction.history().LastEpoch(state);
  if (!epoch) return Fail(epoch);
  const std::uint64_t floor =
      std::max<std::uint64_t>(std::max(HighestNumber(state), *epoch) + kJumpMin, transaction.now());
  const Result<Event> added =
      transaction.Add(fmt::format("oncelog:restored:{}", state.version + 1), "run.restored",
                      json::ObjectOf("reason", reason, "floor", floor, "lost_since",
                                     std::min(lost_since, transaction.now())));
  return added ? Result<void>() : Fail(added);
}

Result<std::size_t> MarkRestored(std::shared_ptr<log::Log> log, Features features,
                                 std::shared_ptr<const Clock> clock, Loss loss) {
  const std::string_view reason = loss == Loss::kAfterBackup ? "restore" : "repair";
  const auto engine = Engine::Open({.open_log = [&](const log::Observer&) { return log; },
                                    .features = features,
                                    .cache_bytes = 0,
                                    .clock = std::move(clock)});
  if (!engine) return Fail(engine);
  const Result<Millis> whole_until = loss == Loss::kAfterBackup ? LastTime(*log) : 0;
  if (!whole_until) return Fail(whole_until);
  const auto mark = [&](Transaction& transaction) {
    return AddRestored(transaction, reason, std::max(*whole_until, transaction.state().time));
  };
  std::vector<std::string> names;
  Result<void> status;
  const auto flush = [&] {
    status = FirstFailure((*engine)->runs().Perform(std::exchange(names, {}), mark));
  };
  std::size_t count = 0;
  const std::string prefix = Key(index::kRuns);
  const auto scanned = log->Scan(prefix, "", [&](std::string_view key, std::string_view summary) {
    const std::string_view run = index::RunOf(key, prefix);
    if (json::Value(summary)["status"].is("ended") || IsServers(run)) return true;
    names.emplace_back(run);
    if (++count % kRunsAtOnce == 0) flush();
    return status.has_value();
  });
  if (status) flush();
  if (!scanned) return Fail(scanned);
  if (!status) return Fail(status);
  return count;
}

}  // namespace oncelog::service
