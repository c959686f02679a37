#include "service/erasure.h"

#include <set>

#include "base/json_writer.h"
#include "projector/cursor.h"
#include "service/blobs.h"
#include "service/children.h"
#include "service/forks.h"
#include "service/once.h"
#include "service/pages.h"

namespace oncelog::service {
namespace {

// How many runs share one rewriting of the store's files.
constexpr std::size_t kErasedAtOnce = 1000;

Result<void> AddErasedAlone(Transaction& transaction, std::string_view reason) {
  const Result<Epoch> floor = transaction.history().LastEpoch(transaction.state());
  const Result<std::string> owned =
      floor ? OwnedStrings(transaction.history(), transaction.state()) : Fail(floor);
  if (!owned) return Fail(owned);
  json::Writer data;
  data.BeginObject().Field("reason", reason).Field("floor", *floor);
  if (*owned != "[]") data.Field("once", json::Value(*owned));
  return StatusOf(transaction.Add("oncelog:erased", "run.erased", data.EndObject().Finish()));
}

Result<void> AddErased(Transaction& transaction, std::string_view reason) {
  const Result<void> left = LeaveFamily(transaction);
  const Result<Transaction*> blobs =
      left ? transaction.Also(BlobRun(transaction.state())) : Fail(left);
  if (!blobs) return Fail(blobs);
  (*blobs)->ActFor(transaction.caller());
  const Result<void> erased =
      (*blobs)->state().version > 0 ? AddErasedAlone(**blobs, reason) : Result<void>();
  return erased ? AddErasedAlone(transaction, reason) : erased;
}

std::optional<Millis> AgeFor(const Retention& retention, std::string_view status) {
  if (status == "ended") return retention.ended_ms;
  return status == "idle" ? retention.idle_ms : std::nullopt;
}

Result<bool> IsPastItsAge(Transaction& transaction, const Retention& retention, Millis now) {
  const projector::State& state = transaction.state();
  const std::optional<Millis> age = AgeFor(retention, Status(state));
  if (state.version == 0 || !age || now - state.at < *age || !state.calls.empty() ||
      !state.alerts->empty())
    return false;
  Result<bool> needed = HasFork(transaction);
  if (needed && !*needed) needed = AncestorGoesOn(transaction);
  return needed ? Result<bool>(!*needed) : needed;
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
  const Result<void> recorded = runs_.Perform({run}, record, Runs::kSeeErased).front();
  return recorded ? Finish() : recorded;
}

Result<Eraser::Retained> Eraser::Retain(const Caller& caller, const Retention& retention,
                                        Millis now, const std::function<bool()>& go_on) {
  Retained retained;
  std::set<std::string> chosen;
  // Decided under the run's lock, so that a run which has just come to life is spared.
  const auto record = [&](Transaction& transaction) -> Result<void> {
    const Result<bool> past = IsPastItsAge(transaction, retention, now);
    if (!past.value_or(false)) {
      chosen.erase(transaction.run());
      return StatusOf(past);
    }
    chosen.insert(transaction.run());
    transaction.ActFor(caller);
    return retention.dry_run ? Result<void>() : AddErased(transaction, "retention");
  };
  for (const std::string_view status : {"ended", "idle"}) {
    const std::optional<Millis> age = AgeFor(retention, status);
    for (std::string from; age && go_on();) {
      auto runs = NextRuns(log_, Key(index::kByStatus, status), from);
      if (!runs) return Fail(runs);
      if (runs->empty()) break;
      // A first look, which loads no state.
      std::erase_if(*runs, [&](const std::string& run) {
        const Result<Event> last = LastEvent(log_, run);
        return IsServers(run) || !last || now - (*last)->at() < *age;
      });
      if (auto recorded = FirstFailure(runs_.Perform(*runs, record, Runs::kSeeErased)); !recorded)
        return Fail(recorded);
      for (const std::string& run : std::exchange(chosen, {})) {
        if (retained.count++ < kPageItemsMax) retained.runs.push_back(run);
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
    std::vector<std::string> gone = {Key(index::kByLabel), Key(index::kWork), Key(index::kShares)};
    log::Batch finished;
    for (const std::string& run : *runs) {
      const std::vector<std::string> own = {
          Key(index::kSnapshots, run), Key(index::kSnapshotSeqs, run),
          Key(index::kClosedCalls, run), Key(index::kActions, run), Key(index::kImportedTo, run)};
      // Read first: another server may finish this erasure, and the id be used again, at any time.
      log::Shared* shared = log_.shared();
      const Result<log::Head> head = shared != nullptr ? shared->HeadOf(run) : log::Head();
      if (!head) return Fail(head);
      const auto remove = [&] {
        return shared != nullptr ? shared->EraseAt(run, *head, own) : log_.Erase(run, own);
      };
      if (auto removed = runs_.Remove(run, remove); !removed) return removed;
      gone.insert(gone.end(), own.begin(), own.end());
      gone.push_back(Key(index::kRuns, run));
      finished.entries.push_back({Key(index::kErasing, run), std::nullopt});
    }
    if (auto forgotten = forget_(*runs); !forgotten) return forgotten;
    if (auto scrubbed = log_.Scrub(*runs, gone); !scrubbed) return scrubbed;
    if (auto noted = log::AppendAndWait(log_, std::move(finished)); !noted) return noted;
  }
}

}  // namespace oncelog::service
