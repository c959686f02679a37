#include "service/engine/runs.h"

#include <future>

namespace oncelog::service {

namespace {

constexpr int kWaryOperations = 16;
// For the readers of one run that stand at different places: forks, the indexer, sinks.
constexpr std::size_t kEarlierStatesMax = 6;

Failure MustAsk() { return Fail(Code::kWouldBlock, "the store must be asked"); }

void Merge(const log::Batch& part, log::Batch& whole) {
  whole.extensions.insert(whole.extensions.end(), part.extensions.begin(), part.extensions.end());
  whole.entries.insert(whole.entries.end(), part.entries.begin(), part.entries.end());
  std::ranges::copy(part.replacements, std::back_inserter(whole.replacements));
  for (const log::Swap& swap : part.swaps) {
    const auto made = std::ranges::find_if(
        whole.swaps, [&](const log::Swap& other) { return other.entry.key == swap.entry.key; });
    // Only a key's owner changes it. Any other swap merely checks it.
    if (made == whole.swaps.end()) {
      whole.swaps.push_back(swap);
    } else if (swap.entry.value != swap.expect) {
      *made = swap;
    }
  }
}

}  // namespace

Result<void> FirstFailure(const std::vector<Result<void>>& results) {
  const auto failed = std::ranges::find(results, false, &Result<void>::has_value);
  return failed != results.end() ? *failed : Result<void>();
}

Result<void> Runs::Outcome::Await() const {
  if (!rests_on) return result;
  const auto done = std::make_shared<std::promise<void>>();
  rests_on->WhenDone([done] { done->set_value(); });
  done->get_future().wait();
  const Result<void>& committed = rests_on->result();
  return committed ? result : committed;
}

template <class Change>
void Runs::Weigh(Cached& cached, const Change& change) {
  Recency evicted;  // Freed after the lock is released.
  const std::lock_guard lock(mutex_);
  change();
  std::size_t bytes = sizeof(Cached) + cached.attached_bytes;
  if (cached.latest) bytes += index::Footprint(*cached.latest);
  for (const Kept& state : cached.earlier) bytes += index::Footprint(*state);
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

Runs::Outcome Runs::Transact(const std::string& run, const Operation& operation, log::Wait wait,
                             Erased erased) {
  for (int overtaken = 0;;) {
    std::shared_ptr<Cached> busy;
    Outcome outcome = Try(run, operation, wait, erased, busy);
    if (WasOvertaken(outcome.result)) {
      if (++overtaken == kTriesMax) return {KeepsChanging(run)};
      continue;
    }
    if (!busy || wait == log::Wait::kNo) return outcome;
    // Only a thread that holds no run ever waits for one, so there is no deadlock.
    const std::lock_guard until_free(busy->mutex);
  }
}

Runs::Outcome Runs::Try(const std::string& run, const Operation& operation, log::Wait wait,
                        Erased erased, std::shared_ptr<Cached>& busy) {
  const Source source{around_.log.reader(wait), around_.features, this, wait, &around_};
  Transaction::Setting setting{
      around_, source, around_.peers.freshness(wait), around_.clock.Now(), around_.clock.Latest(),
      {}};
  const bool hoping = setting.freshness == Freshness::kHoped;
  std::vector<Held> all;
  all.reserve(1);
  const auto join = [&](const std::string& name) -> Result<Transaction*> {
    for (const Held& held : all) {
      if (held.cached->run == name) return held.transaction.get();
    }
    if (hoping && !all.empty()) return MustAsk();
    const std::shared_ptr<Cached> cached = Touch(name);
    std::unique_lock lock(cached->mutex, std::defer_lock);
    if (all.empty() && wait == log::Wait::kYes) {
      lock.lock();
    } else if (!lock.try_lock()) {
      busy = cached;
      return Fail(Code::kWouldBlock, "the run is busy");
    }
    if (auto refreshed = Refresh(*cached, wait); !refreshed) return Fail(refreshed);
    std::vector<std::shared_ptr<const Staged>> under_way;
    for (const UnderWay& batch : cached->under_way) {
      if (auto staged = batch.staged.lock()) under_way.push_back(std::move(staged));
    }
    all.push_back({cached, std::move(lock),
                   std::make_unique<Transaction>(setting, name, cached->state, std::move(under_way),
                                                 cached->attachment)});
    return all.back().transaction.get();
  };
  setting.join = std::ref(join);
  const Result<Transaction*> first = join(run);
  if (!first) return {Fail(first)};

  const bool refused = (*first)->state().erased && erased == kRefuseErased;
  Outcome outcome{refused ? projector::Erased(run) : operation(**first)};
  if (hoping && (!outcome.result || !(*first)->HopesGetChecked())) return {MustAsk()};
  // The store checks a write. A refusal is checked here, or it could rest on one run as it was
  // before another server's batch, and on a second run or an index as it was after.
  if (setting.freshness == Freshness::kAsked && !outcome.result && !busy &&
      outcome.result.error().code != Code::kUnavailable) {
    if (auto unchanged = CheckUnchanged(all); !unchanged) return {unchanged};
  }
  outcome.wrote = outcome.result && Write(all, setting.freshness);
  std::uint64_t latest = 0;
  for (const Held& held : all) {
    Cached* cached = held.cached.get();
    // A refusal can rest on several runs. Batches take effect in order, so the latest will do.
    if (!cached->under_way.empty() && cached->under_way.back().number > latest) {
      latest = cached->under_way.back().number;
      outcome.rests_on = cached->under_way.back().commit;
    }
    Weigh(*cached, [&] {
      cached->latest = cached->state;
      cached->attached_bytes = cached->attachment ? cached->attachment->bytes() : 0;
    });
  }
  return outcome;
}

Result<void> Runs::CheckUnchanged(const std::vector<Held>& all) const {
  for (const Held& held : all) {
    const projector::State& state = *held.cached->state;
    // An erased run's events are on their way out, so its head says nothing.
    if (state.erased) continue;
    const Result<log::Head> head = around_.peers.HeadOf(held.cached->run);
    if (!head) return Fail(head);
    if (*head != log::Head{state.version, state.hash})
      return Fail(Code::kHeadMoved, "run '{}' has changed", held.cached->run);
  }
  return {};
}

std::vector<Result<void>> Runs::Perform(const std::vector<std::string>& runs,
                                        const Operation& operation, Erased erased) {
  std::vector<Outcome> outcomes;
  outcomes.reserve(runs.size());
  for (const std::string& run : runs)
    outcomes.push_back(Transact(run, operation, log::Wait::kYes, erased));
  std::vector<Result<void>> results;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    Result<void>& result = results.emplace_back(outcomes[i].Await());
    for (int tries = 0; WasOvertaken(result) && tries < kTriesMax; ++tries)
      result = Transact(runs[i], operation, log::Wait::kYes, erased).Await();
  }
  return results;
}

Result<void> Runs::Remove(const std::string& run, const std::function<Result<void>()>& remove) {
  // Held, so that nobody loads the run while it is half gone.
  const std::shared_ptr<Cached> cached = Touch(run);
  std::unique_lock lock(cached->mutex);
  if (auto refreshed = Refresh(*cached, log::Wait::kYes); !refreshed) return refreshed;
  if (!cached->state->erased || cached->state->version == 0) return {};
  lock.unlock();
  Result<void> removed = remove();
  lock.lock();
  cached->state = nullptr;
  cached->attachment = nullptr;
  Weigh(*cached, [&] {
    cached->latest = nullptr;
    cached->earlier.clear();
    cached->attached_bytes = 0;
  });
  return removed;
}

Result<void> Runs::Refresh(Cached& cached, log::Wait wait) {
  const Freshness freshness = around_.peers.freshness(wait);
  if (freshness == Freshness::kAsked && !cached.under_way.empty())
    static_cast<void>(Outcome{{}, cached.under_way.back().commit}.Await());
  bool failed = false;
  std::erase_if(cached.under_way, [&](const UnderWay& batch) {
    const std::optional<bool> succeeded = batch.commit->succeeded();
    if (succeeded == false && !std::exchange(failed, true)) cached.state = batch.before;
    return succeeded.has_value();
  });
  if (failed) {
    // The batches that were built on it expect a head that the run never had, and fail as well.
    cached.under_way.clear();
    cached.wary = kWaryOperations;
  }
  if (freshness == Freshness::kAsked) return CatchUp(cached);
  if (freshness == Freshness::kSure) return cached.state ? Result<void>() : Reload(cached, wait);
  const bool likely =
      cached.state && cached.state->version > 0 && !cached.state->erased && cached.wary == 0;
  return likely ? Result<void>() : MustAsk();
}

Result<void> Runs::Reload(Cached& cached, log::Wait wait) {
  cached.state = nullptr;
  // From a snapshot, so that the schedule of the next one is right.
  Result<History::Loaded> loaded =
      History({around_.log.reader(wait), {}, nullptr, wait}, cached.run).Load();
  if (!loaded) return Fail(loaded);
  cached.state = std::make_shared<const projector::State>(std::move(loaded->state));
  cached.schedule = loaded->schedule;
  return {};
}

Result<void> Runs::CatchUp(Cached& cached) {
  // Past so many events, a snapshot may be nearer.
  constexpr Seq kReplayedMax = 1000;
  cached.wary = std::max(cached.wary - 1, 0);
  if (cached.state && cached.state->version > 0 && !cached.state->erased) {
    const Result<log::Head> head = around_.peers.HeadOf(cached.run);
    if (!head || *head == log::Head{cached.state->version, cached.state->hash})
      return StatusOf(head);
    cached.wary = kWaryOperations;
    if (head->version > cached.state->version &&
        head->version < cached.state->version + kReplayedMax) {
      const History history({around_.log}, cached.run);
      auto state = std::make_shared<projector::State>(*cached.state);
      bool linked = true;
      const auto read = history.ReadAll("", state->version, head->version, [&](const Event& event) {
        cached.schedule.Count(event);
        return linked = history.Replay(*state, event).has_value();
      });
      cached.state = std::move(state);
      if (read && linked && cached.state->hash == head->hash) return {};
    }
  }
  // Another server's erasure can take the events from under a load.
  const Result<void> loaded = Reload(cached, log::Wait::kYes);
  return !loaded && loaded.error().code == Code::kCorrupt ? Reload(cached, log::Wait::kYes)
                                                          : loaded;
}

bool Runs::Write(const std::vector<Held>& all, Freshness freshness) {
  struct Change {
    // Keeps the run from being evicted, and so from being loaded without this batch.
    std::shared_ptr<Cached> cached;
    std::shared_ptr<const Staged> staged;
    std::shared_ptr<const projector::State> before;
    std::shared_ptr<const projector::State> after;
  };
  std::vector<Change> changes;
  changes.reserve(all.size());
  for (const auto& [cached, lock, transaction] : all) {
    if (auto staged = transaction->Finish(cached->schedule, all.size() > 1)) {
      changes.push_back({cached, std::move(staged), cached->state, transaction->shared_state()});
    }
  }
  if (changes.empty()) return false;
  std::shared_ptr<const log::Batch> batch(changes.front().staged, &changes.front().staged->batch);
  if (changes.size() > 1) {
    auto whole = std::make_shared<log::Batch>();
    for (const Change& change : changes) Merge(change.staged->batch, *whole);
    batch = std::move(whole);
  }
  const auto commit = std::make_shared<Commit>();
  const std::lock_guard in_order(append_mutex_);
  ++appended_;
  for (const Change& change : changes) {
    change.cached->under_way.push_back({change.staged, commit, appended_,
                                        freshness != Freshness::kSure ? change.before : nullptr});
    change.cached->state = change.after;
  }
  around_.log.Append(std::move(batch),
                     [this, commit, changes = std::move(changes)](const Result<void>& result) {
                       for (const Change& change : changes) {
                         if (result) listener_(*change.staged, *change.before, *change.after);
                       }
                       commit->Finish(result);
                     });
  return true;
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

StateCache::Kept Runs::Nearest(const std::string& run, Seq at) {
  const std::lock_guard lock(mutex_);
  const auto known = by_name_.find(run);
  if (known == by_name_.end()) return nullptr;
  const Cached& cached = **known->second;
  Kept nearest;
  const auto weigh = [&](const Kept& state) {
    if (state && state->version <= at && !state->erased &&
        state->version > (nearest ? nearest->version : 0))
      nearest = state;
  };
  std::ranges::for_each(cached.earlier, weigh);
  weigh(cached.latest);
  return nearest;
}

void Runs::Keep(const std::string& run, Kept state, const Kept& used) {
  const std::shared_ptr<Cached> cached = Touch(run);
  Weigh(*cached, [&] {
    std::vector<Kept>& earlier = cached->earlier;
    std::erase_if(earlier, [&](const Kept& kept) {
      return kept == used || (state && kept->version == state->version);
    });
    if (state) earlier.insert(earlier.begin(), std::move(state));
    if (earlier.size() > kEarlierStatesMax) earlier.pop_back();
  });
}

std::size_t Runs::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

}  // namespace oncelog::service
