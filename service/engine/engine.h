#pragma once

#include <boost/asio/thread_pool.hpp>
#include <deque>

#include "base/wary_clock.h"
#include "recovery/watchdog.h"
#include "service/engine/metrics.h"
#include "service/engine/news.h"
#include "service/engine/runs.h"
#include "service/engine/timed/timer.h"

namespace oncelog::service {

// A store that is being served: its log, its runs in memory, its threads and its timer. It knows no
// feature but through their table. Its coroutines and its features' are awaited on one thread, but
// for Transact and Offload, which any network thread may use. None of those ever waits for a disk.
class Engine {
 public:
  struct Options {
    std::function<Result<std::shared_ptr<log::Log>>(log::Observer)> open_log;
    Features features = {};
    recovery::Tools tools = {};
    std::size_t cache_bytes = 128 * kMiB;
    bool reindex = false;
    std::shared_ptr<const Clock> clock = std::make_shared<Clock>();
    MemoryQuota* memory = nullptr;  // For replies. It must outlive the engine.
  };

  // Light work is tried on the calling thread first, and moves only if it would have to wait.
  enum Weight : bool { kLight, kHeavy };
  // Work that can take minutes has a thread for its kind, and so holds up no request.
  enum Lane : std::uint8_t {
    kRequests,
    kChores,
    kProofs,
    kDue,
    kConsumers,
    kSearches,
    kLists,
    kIndexing,
    kPeers,
    kNotifying,
    kLanes
  };

  // Opens the log, rebuilds its indexes if need be, and starts the features.
  static Result<std::unique_ptr<Engine>> Open(Options options);
  // Waits for the work that it was given. No operation may be under way.
  ~Engine();

  // Between Open and Begin: parts, jobs, and listeners. A listener must not block.
  Parts& parts() { return parts_; }
  Timer& timer() { return timer_; }
  // Does `work` so long after it last finished, and only if it is `due`.
  void Every(Millis pause_ms, Lane lane, std::function<void()> work,
             std::function<bool()> due = {});
  void OnDurable(Runs::Listener listener) { on_durable_.push_back(std::move(listener)); }
  // As log::Observer::elsewhere.
  using Elsewhere = std::function<void(std::string_view run, std::string_view type)>;
  void OnElsewhere(Elsewhere listener) { on_elsewhere_.push_back(std::move(listener)); }

  // Shows the watchdog the runs that have an open lease, a doubt or an alert. Then it may serve.
  Result<void> Begin();
  // Runs the timer until Stop, which also ends all waiting for news.
  Timer::Work Run();
  void Stop() { news_.Close(); }
  bool stopping() const { return news_.closed(); }
  void Reconfigure(recovery::Tools tools);

  log::Log& log() const { return *log_; }
  Features features() const { return options_.features; }
  const WaryClock& clock() const { return clock_; }
  const recovery::LiveTools& tools() const { return tools_; }
  MemoryQuota* memory() const { return options_.memory; }
  Runs& runs() { return *runs_; }
  Peers& peers() { return *peers_; }
  News& news() { return news_; }
  recovery::Watchdog& watchdog() { return watchdog_; }
  Metrics& metrics() { return metrics_; }
  // As far as it is durable, for a thread that may block.
  History HistoryOf(std::string run) {
    return {{*log_, features(), &*runs_, log::Wait::kYes, &runs_->around()}, std::move(run)};
  }

  // Does `work` on a thread that may block.
  asio::awaitable<void> Offload(const std::function<void()>& work, Lane lane = kRequests);
  // Returns the operation's result once all that it rests on is durable. If another writer got to
  // the run first, the operation is decided again.
  Async<void> Transact(const std::string& run, Weight weight, const Runs::Operation& operation,
                       Runs::Erased erased = Runs::kRefuseErased);
  // The run's state once that is durable. kNoSuchRun if it has no events.
  Async<std::shared_ptr<const State>> StateOf(const std::string& run);

 private:
  struct Recurring;

  explicit Engine(Options options);
  Timer::Work Recur(Recurring& job);
  void NoteDurable(const Staged& staged, const State& before, const State& after);
  void NoteElsewhere(std::string_view run, std::string_view type);

  const Options options_;
  const WaryClock clock_;
  recovery::LiveTools tools_;
  Metrics metrics_;
  News news_;
  recovery::Watchdog watchdog_;
  Timer timer_;
  Parts parts_;
  std::vector<Runs::Listener> on_durable_;
  std::vector<Elsewhere> on_elsewhere_;
  std::atomic<bool> begun_ = false;  // The log tells of other servers before then.
  std::unique_ptr<Peers> peers_;
  std::optional<Runs> runs_;
  std::shared_ptr<log::Log> log_;  // After all that its last callbacks use.
  std::atomic<std::size_t> awaiting_commits_ = 0;
  std::deque<asio::thread_pool> pools_;  // By lane.
};

}  // namespace oncelog::service
