#include "service/erasure.h"

#include "base/json_writer.h"
#include "projector/cursor.h"
#include "service/pages.h"

namespace oncelog::service {
namespace {

// How many runs share one rewriting of the store's files.
constexpr std::size_t kErasedAtOnce = 1000;

Result<void> AddErased(Transaction& transaction, std::string_view reason) {
  const Result<Epoch> floor = transaction.history().LastEpoch(transaction.state());
  if (!floor) return Fail(floor);
  const Result<Event> added = transaction.Add("oncelog:erased", "run.erased",
                                              json::ObjectOf("reason", reason, "floor", *floor));
  return added ? Result<void>() : Fail(added);
}

std::optional<Millis> AgeFor(const Retention& retention, std::string_view status) {
  if (status == "ended") return retention.ended_ms;
  return status == "idle" ? retention.idle_ms : std::nullopt;
}

bool IsPastItsAge(const projector::State& state, const Retention& retention, Millis now) {
  const std::optional<Millis> age = AgeFor(retention, Status(state));
  return age && now - state.at >= *age && state.calls.empty() && state.contradictions->empty();
}

// The next runs of a table, from `from` on, which it moves past them.
Result<std::vector<std::string>> NextRuns(const log::Log& log, const std::string& table,
                                          std::string& from) {
  std::vector<std::string> runs;
  const auto scanned = log.Scan(table, from, [&](std::string_view key, std::string_view) {
    runs.emplace_back(index::RunOf(key, table));
    from = std::string(key) + '\0';
    return runs.size() < kErasedAtOnce;
  });
  if (!scanned) return Fail(scanned);
  return runs;
}

}  // namespace

Result<void> Eraser::Erase(const Caller& caller, const std::string& run, std::string_view reason) {
  const auto record = [&](Transaction& transaction) -> Result<void> {
    transaction.ActFor(caller);
    if (transaction.state().erased) return {};
    return transaction.state().version > 0 ? AddErased(transaction, reason) : NoSuchRun(run);
  };
  const Result<void> recorded = runs_.Transact(run, record, Runs::kSeeErased).Await();
  return recorded ? Finish() : recorded;
}

Result<Eraser::Retained> Eraser::Retain(const Caller& caller, const Retention& retention,
                                        Millis now, const std::function<bool()>& go_on) {
  Retained retained;
  // Decided under the run's lock, so that a run which has just come to life is spared.
  const auto record = [&](Transaction& transaction) -> Result<void> {
    if (!IsPastItsAge(transaction.state(), retention, now)) return {};
    if (retained.count++ < kPageItemsMax) retained.runs.push_back(transaction.run());
    transaction.ActFor(caller);
    return retention.dry_run ? Result<void>() : AddErased(transaction, "retention");
  };
  for (const std::string_view status : {"ended", "idle"}) {
    const std::optional<Millis> age = AgeFor(retention, status);
    for (std::string from; age && go_on();) {
      const auto runs = NextRuns(log_, Key(index::kByStatus, status), from);
      if (!runs) return Fail(runs);
      if (runs->empty()) break;
      std::vector<Runs::Outcome> under_way;
      for (const std::string& run : *runs) {
        // A first look, which loads no state.
        const Result<Event> last = LastEvent(log_, run);
        if (last && now - (*last)->at() >= *age) under_way.push_back(runs_.Transact(run, record));
      }
      for (const Runs::Outcome& outcome : under_way) {
        if (auto recorded = outcome.Await(); !recorded) return Fail(recorded);
      }
      if (auto finished = retention.dry_run ? Result<void>() : Finish(); !finished)
        return Fail(finished);
    }
  }
  return retained;
}

Result<void> Eraser::Finish() {
  for (std::string from;;) {
    const auto runs = NextRuns(log_, Key(index::kErasing), from);
    if (!runs) return Fail(runs);
    if (runs->empty()) return {};
    std::vector<std::string> gone = {Key(index::kByLabel)};
    log::Batch finished;
    for (const std::string& run : *runs) {
      const std::vector<std::string> own = {Key(index::kSnapshots, run),
                                            Key(index::kSnapshotSeqs, run),
                                            Key(index::kClosedCalls, run)};
      if (auto removed = runs_.Remove(run, [&] { return log_.Erase(run, own); }); !removed)
        return removed;
      gone.insert(gone.end(), own.begin(), own.end());
      gone.push_back(Key(index::kRuns, run));
      finished.entries.push_back({Key(index::kErasing, run), std::nullopt});
    }
    if (auto scrubbed = log_.Scrub(*runs, gone); !scrubbed) return scrubbed;
    if (auto noted = log::AppendAndWait(log_, std::move(finished)); !noted) return noted;
  }
}

}  // namespace oncelog::service
