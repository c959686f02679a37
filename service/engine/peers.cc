#include "service/engine/peers.h"

#include <set>
#include <thread>

#include "base/text.h"
#include "service/engine/engine.h"

namespace oncelog::service {
namespace {

// The watchdog keeps the leases' time, and every cached run is the latest.
class NoPeers final : public Peers {
 public:
  explicit NoPeers(Engine& engine) : engine_(engine) {}

  unsigned request_threads() const override {
    return std::max(4U, std::thread::hardware_concurrency());
  }
  Freshness freshness(log::Wait /*wait*/) const override { return Freshness::kSure; }
  Millis look_again_ms() const override { return kDurationMsMax; }

  Result<Millis> LeaseLeft(Transaction& transaction) override {
    return engine_.watchdog().LeaseLeft(transaction.run(), transaction.state());
  }

  Result<void> Erase(const std::string& run, const std::vector<std::string>& entries) override {
    return engine_.runs().Remove(run, [&] { return engine_.log().Erase(run, entries); });
  }

 private:
  Engine& engine_;
};

// Every server watches every run, so a dead one leaves nothing behind. A watchdog only says when to
// look at a lease, whose time is in the store.
class SharingPeers final : public Peers {
 public:
  SharingPeers(Engine& engine, log::Shared& store) : engine_(engine), store_(store) {}

  // They mostly wait for the database, each on a connection.
  unsigned request_threads() const override { return 8; }
  Freshness freshness(log::Wait wait) const override {
    return wait == log::Wait::kYes ? Freshness::kAsked : Freshness::kHoped;
  }
  // An entry can be added with no event, by a server that then dies.
  Millis look_again_ms() const override { return 1000; }

  void Start() override {
    engine_.OnElsewhere([this](std::string_view run, std::string_view type) {
      if (!MayNeedAttention(type)) return;
      const std::lock_guard lock(mutex_);
      changed_.emplace(run);
    });
    // Longer than a look at the store, so that a busy run is caught up with in few steps.
    constexpr Millis kReviewEveryMs = 200;
    engine_.Every(kReviewEveryMs, Engine::kPeers, [this] { static_cast<void>(ShowChanged()); });
  }

  // The time runs from the lease's latest event or renewal, or from when this server could reach
  // the store again.
  Result<Millis> LeaseLeft(Transaction& transaction) override {
    const State& state = transaction.state();
    if (!state.lease) return 0;
    const std::string key = Key(index::kRenewed, transaction.run());
    const auto renewed = transaction.history().Entry(key);
    if (!renewed) return Fail(renewed);
    const Millis ttl_ms = state.lease->ttl_ms;
    const Millis now = transaction.clock();
    Millis until = ParseCount(renewed->value_or("")).value_or(0);
    // No renewal reaches so far, so a clock that was ahead has dated it.
    if (until > now + ttl_ms + kRenewalExtraMsMax) until = 0;
    const Millis reachable_since = store_.reachable_since();
    if (reachable_since <= now + kClockSkewMsMax) until = std::max(until, reachable_since + ttl_ms);
    const auto extend = [&](const Event& event) {
      if (event.time() > now + kClockSkewMsMax) return false;
      const Millis lasts = event.time() + ttl_ms + kCommitMs;
      if (event->epoch() == state.epoch || event->kind() == fb::Kind::clock_corrected)
        until = std::max(until, lasts);
      return lasts > std::max(until, now);
    };
    const auto read =
        transaction.history().log().Read(transaction.run(), {0, state.version + 1, true}, extend);
    if (!read) return Fail(read);
    // So that it does not end behind a renewal that has succeeded.
    if (until <= now) transaction.staged().Swap(key, *renewed, std::nullopt);
    if (until > now)
      engine_.watchdog().Renew(transaction.run(), state.epoch,
                               std::min<Millis>(until - now - ttl_ms, 0));
    return until - now;
  }

  Result<void> ShareLease(Transaction& transaction, Epoch epoch, Millis extra_ms) override {
    const State& state = transaction.state();
    if (!state.holds(epoch)) return {};
    // An event under the lease renews it by itself.
    for (const log::Extension& extension : transaction.staged().batch.extensions) {
      const auto under_it = [&](const Event& event) { return event->epoch() == epoch; };
      if (extra_ms == 0 && std::ranges::any_of(extension.events, under_it)) return {};
    }
    const std::string key = Key(index::kRenewed, transaction.run());
    const auto renewed = transaction.history().Entry(key);
    if (!renewed) return Fail(renewed);
    const Millis until = transaction.clock() + state.lease->ttl_ms + kCommitMs + extra_ms;
    transaction.staged().Swap(key, *renewed, std::to_string(until));
    return {};
  }

  void ForgetLease(Transaction& transaction) override {
    transaction.staged().batch.entries.push_back(
        {Key(index::kRenewed, transaction.run()), std::nullopt});
  }

  Result<bool> IsFirst(Transaction& transaction, const std::string& key,
                       const std::function<Result<bool>()>& is_first) override {
    const auto ticket = transaction.history().log().GetEntry(key);
    Result<bool> first = ticket ? is_first() : Fail(ticket);
    if (first.value_or(false))
      transaction.staged().Swap(key, *ticket, ShortHex(transaction.state().hash));
    return first;
  }

  Result<void> Hear() override { return store_.HearOthers(); }
  Result<void> Review() override {
    const Result<void> heard = Hear();
    return heard ? ShowChanged() : heard;
  }
  Result<log::Head> HeadOf(std::string_view run) override { return store_.HeadOf(run); }

  Result<void> Erase(const std::string& run, const std::vector<std::string>& entries) override {
    // Read first: another server may finish this erasure, and the id be used again, at any time.
    const Result<log::Head> head = HeadOf(run);
    if (!head) return Fail(head);
    return engine_.runs().Remove(run, [&] { return store_.EraseAt(run, *head, entries); });
  }

 private:
  // A lease is timed before its commit, though it lasts from the reply.
  static constexpr Millis kCommitMs = 100;
  // A lease is kept open while its run's probes are asked, which takes less than this.
  static constexpr Millis kRenewalExtraMsMax = 1'260'000;

  Result<void> Show(const std::string& run) {
    recovery::Watchdog& watchdog = engine_.watchdog();
    const auto listed = watchdog.Watches(run) ? std::optional<std::string>("")
                                              : engine_.log().GetEntry(Key(index::kWatched, run));
    if (!listed || !*listed) return StatusOf(listed);
    // Under the run's lock and with no batch under way, so never behind what this server wrote.
    const auto observe = [&](Transaction& transaction) {
      const Result<bool> unfinished = transaction.history().AwaitsImport(transaction.state());
      if (unfinished) watchdog.Observe(run, *unfinished ? State() : transaction.state());
      return StatusOf(unfinished);
    };
    Result<void> shown =
        engine_.runs().Transact(run, observe, log::Wait::kYes, Runs::kSeeErased).result;
    // One damaged run must not hide the others. Using it gives the same error.
    return !shown && shown.error().code == Code::kCorrupt ? Result<void>() : shown;
  }

  // What fails is tried next time.
  Result<void> ShowChanged() {
    const std::lock_guard one_at_a_time(reviewing_);
    std::unique_lock lock(mutex_);
    auto changed = std::exchange(changed_, {});
    lock.unlock();
    Result<void> status;
    if (changed.contains("")) {
      const auto listed = RunsUnder(engine_.log(), Key(index::kWatched));
      status = StatusOf(listed);
      if (listed) changed.insert(listed->begin(), listed->end());
      if (listed) changed.erase("");
      for (const std::string& run : engine_.watchdog().Watched()) changed.insert(run);
    }
    while (status && !changed.empty()) {
      status = Show(*changed.begin());
      if (status) changed.erase(changed.begin());
    }
    lock.lock();
    changed_.merge(changed);
    return status;
  }

  Engine& engine_;
  log::Shared& store_;
  std::mutex reviewing_;
  std::mutex mutex_;
  std::set<std::string, std::less<>> changed_;  // An empty run stands for any.
};

}  // namespace

std::unique_ptr<Peers> Peers::For(Engine& engine) {
  if (log::Shared* store = engine.log().shared())
    return std::make_unique<SharingPeers>(engine, *store);
  return std::make_unique<NoPeers>(engine);
}

}  // namespace oncelog::service
