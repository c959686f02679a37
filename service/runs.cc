#include "service/runs.h"

#include <future>

namespace oncelog::service {

Result<void> Runs::Outcome::Await() const {
  if (!rests_on) return result;
  const auto done = std::make_shared<std::promise<void>>();
  rests_on->WhenDone([done] { done->set_value(); });
  done->get_future().wait();
  const Result<void> committed = rests_on->result().value_or(Result<void>());
  return committed ? result : committed;
}

Runs::Outcome Runs::Transact(const std::string& run, const Operation& operation, Erased erased) {
  const std::shared_ptr<Cached> cached = Touch(run);
  std::unique_lock lock(cached->mutex, std::defer_lock);
  if (!log::NoWait::active()) {
    lock.lock();
  } else if (!lock.try_lock()) {
    return {Fail(Code::kWouldBlock, "the run is busy")};
  }
  if (auto refreshed = Refresh(*cached); !refreshed) return {refreshed};

  std::vector<std::shared_ptr<const Staged>> under_way;
  for (const UnderWay& batch : cached->under_way) {
    if (auto staged = batch.staged.lock()) under_way.push_back(std::move(staged));
  }
  Transaction transaction(log_, tools_, run, cached->state, std::move(under_way), clock_.Now());
  const bool refused = cached->state->erased && erased == kRefuseErased;
  Outcome outcome{refused ? projector::Erased(run) : operation(transaction)};
  if (auto staged = outcome.result ? transaction.Finish(cached->schedule) : nullptr) {
    Write(cached, std::move(staged), transaction.shared_state());
    outcome.wrote = true;
  }
  if (!cached->under_way.empty()) outcome.rests_on = cached->under_way.back().commit;
  Weigh(*cached, index::Footprint(*cached->state));
  return outcome;
}

Result<void> Runs::Remove(const std::string& run, const std::function<Result<void>()>& remove) {
  // Held, so that nobody loads the run while it is half gone.
  const std::shared_ptr<Cached> cached = Touch(run);
  std::unique_lock lock(cached->mutex);
  if (auto refreshed = Refresh(*cached); !refreshed) return refreshed;
  if (!cached->state->erased || cached->state->version == 0) return {};
  lock.unlock();
  Result<void> removed = remove();
  lock.lock();
  cached->state = nullptr;
  return removed;
}

Result<void> Runs::Refresh(Cached& cached) {
  bool failed = false;
  std::erase_if(cached.under_way, [&](const UnderWay& batch) {
    const auto result = batch.commit->result();
    failed |= result && !*result;
    return result.has_value();
  });
  if (failed) {
    // The batches that were built on it expect a head that the run never had, and fail as well.
    cached.under_way.clear();
    cached.state = nullptr;
  }
  if (cached.state) return {};

  Result<History::Loaded> loaded = History(log_, cached.run).Load();
  if (!loaded) return Fail(loaded);
  cached.state = std::make_shared<const projector::State>(std::move(loaded->state));
  cached.schedule = loaded->schedule;
  return {};
}

void Runs::Write(const std::shared_ptr<Cached>& cached, std::shared_ptr<const Staged> staged,
                 std::shared_ptr<const projector::State> after) {
  auto commit = std::make_shared<Commit>();
  cached->under_way.push_back({staged, commit});
  auto before = std::exchange(cached->state, after);
  std::shared_ptr<const log::Batch> batch(staged, &staged->batch);
  // Holding `cached` keeps the run from being evicted, and so from being loaded without this batch.
  log_.Append(std::move(batch),
              [this, cached, staged = std::move(staged), commit = std::move(commit),
               before = std::move(before), after = std::move(after)](const Result<void>& result) {
                if (result) listener_(*staged, *before, *after);
                commit->Finish(result);
              });
}

std::shared_ptr<Runs::Cached> Runs::Touch(const std::string& run) {
  const std::lock_guard lock(mutex_);
  if (const auto known = by_name_.find(run); known != by_name_.end()) {
    recency_.splice(recency_.begin(), recency_, known->second);
  } else {
    recency_.push_front(std::make_shared<Cached>());
    recency_.front()->run = run;
    by_name_.emplace(recency_.front()->run, recency_.begin());
  }
  return recency_.front();
}

void Runs::Weigh(Cached& cached, std::size_t bytes) {
  Recency evicted;  // Freed after the lock is released.
  const std::lock_guard lock(mutex_);
  bytes_ += bytes - std::exchange(cached.bytes, bytes);
  for (auto next = recency_.end(); bytes_ > bytes_max_ && next != recency_.begin();) {
    const auto oldest = std::prev(next);
    if (oldest->use_count() > 1) {
      next = oldest;
      continue;
    }
    bytes_ -= (*oldest)->bytes;
    by_name_.erase((*oldest)->run);
    evicted.splice(evicted.end(), recency_, oldest);
  }
}

std::size_t Runs::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

}  // namespace oncelog::service
