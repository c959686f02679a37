#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "base/clock.h"
#include "service/engine/commit.h"
#include "service/engine/transaction.h"

namespace oncelog::service {

Result<void> FirstFailure(const std::vector<Result<void>>& results);

// The recently used runs, and the one way to read or change a run's state. Thread-safe.
// An operation builds on batches that are still under way, so one run's appends share syncs too.
// Readers outside an operation find the same states here, and a few earlier ones of each run.
class Runs final : public StateCache {
 public:
  // Told of each batch once it is durable, in order, from the thread that writes.
  using Listener = std::function<void(const Staged&, const projector::State& before,
                                      const projector::State& after)>;
  // May be called more than once, so it must change nothing but the transaction and its outputs.
  using Operation = std::function<Result<void>(Transaction&)>;

  // An operation on an erased run is refused, unless it asks to see those.
  enum Erased : bool { kRefuseErased, kSeeErased };

  struct Outcome {
    Result<void> result;
    // Nobody may learn the result, be it a refusal or a view, until this has succeeded. May be
    // null.
    std::shared_ptr<Commit> rests_on = nullptr;
    bool wrote = false;  // Whether that is the operation's own batch.

    // Blocks until the result may be learnt.
    Result<void> Await() const;
  };

  // Each try that fails means that another writer succeeded.
  static constexpr int kTriesMax = 1000;
  // Whether the operation is to be decided again.
  static bool WasOvertaken(const Result<void>& result) {
    return !result &&
           (result.error().code == Code::kHeadMoved || result.error().code == Code::kKeyTaken);
  }

  static Failure KeepsChanging(std::string_view run) {
    return Fail(Code::kOverloaded, "run '{}' keeps changing under this request; send it again",
                run);
  }

  // It must outlive the log's work on its batches.
  Runs(const Surroundings& around, std::size_t bytes_max, Listener listener)
      : around_(around), bytes_max_(bytes_max), listener_(std::move(listener)) {}

  // Runs `operation` alone on the run, which need not exist, and hands what it adds to the log.
  // If it may not wait, it gives kWouldBlock rather than load the run or wait for its lock.
  Outcome Transact(const std::string& run, const Operation& operation, log::Wait wait,
                   Erased erased = kRefuseErased);
  // Transacts on each run, and blocks until all is durable. They share syncs, and one that is
  // overtaken is decided again.
  std::vector<Result<void>> Perform(const std::vector<std::string>& runs,
                                    const Operation& operation, Erased erased = kRefuseErased);

  // If the run's last event is run.erased, has `remove` take it out of the log, and forgets it.
  Result<void> Remove(const std::string& run, const std::function<Result<void>()>& remove);

  Kept Nearest(const std::string& run, Seq at) override;
  void Keep(const std::string& run, Kept state, const Kept& used) override;

  const Surroundings& around() const { return around_; }
  std::size_t bytes() const;

 private:
  struct UnderWay {
    std::weak_ptr<const Staged> staged;  // Weak, so that bodies leave memory once they are written.
    std::shared_ptr<Commit> commit;
    std::uint64_t number = 0;  // Its place among all that were handed to the log.
    std::shared_ptr<const projector::State> before;  // What to go back to, if others may write.
  };
  struct Cached {
    std::string run;
    std::mutex mutex;
    std::shared_ptr<const projector::State> state;  // Null until loaded.
    index::SnapshotSchedule schedule;
    std::vector<UnderWay> under_way;
    std::unique_ptr<Attachment> attachment;
    int wary = 0;  // So many operations ask the store first, since another server wrote lately.

    // The rest is under the cache's mutex, so readers need not wait for the run's.
    Kept latest;
    std::vector<Kept> earlier;  // The last that was kept comes first.
    std::size_t attached_bytes = 0;
    std::size_t bytes = 0;
  };
  using Recency = std::list<std::shared_ptr<Cached>>;

  // An operation's hold on one run.
  struct Held {
    std::shared_ptr<Cached> cached;
    std::unique_lock<std::mutex> lock;
    std::unique_ptr<Transaction> transaction = nullptr;
  };

  // Sets `busy` if it gave up for want of that run's lock.
  Outcome Try(const std::string& run, const Operation& operation, log::Wait wait, Erased erased,
              std::shared_ptr<Cached>& busy);
  // kHeadMoved if another server has written to one of the runs since they were read.
  Result<void> CheckUnchanged(const std::vector<Held>& all) const;
  std::shared_ptr<Cached> Touch(const std::string& run);
  // Changes what is under the cache's mutex, and evicts what no longer fits.
  template <class Change>
  void Weigh(Cached& cached, const Change& change);
  Result<void> Refresh(Cached& cached, log::Wait wait);
  Result<void> Reload(Cached& cached, log::Wait wait);
  Result<void> CatchUp(Cached& cached);
  bool Write(const std::vector<Held>& all, Freshness freshness);

  const Surroundings around_;
  const std::size_t bytes_max_;
  const Listener listener_;

  std::mutex append_mutex_;
  std::uint64_t appended_ = 0;

  mutable std::mutex mutex_;
  Recency recency_;  // The latest first.
  std::unordered_map<std::string_view, Recency::iterator> by_name_;
  std::size_t bytes_ = 0;
};

}  // namespace oncelog::service
