#include "service/engine/engine.h"

#include <spdlog/spdlog.h>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <thread>

#include "base/spin.h"
#include "service/engine/reindex.h"
#include "service/engine/timed/clock_jumps.h"
#include "service/engine/timed/due.h"

namespace oncelog::service {
namespace {

thread_local Spin spin;

asio::awaitable<void> UntilDone(Commit& commit) {
  const auto start = [&commit](auto handler) {
    // The guard keeps the executor running while only the log has work.
    auto guard = asio::make_work_guard(asio::get_associated_executor(handler));
    auto resume = std::make_shared<decltype(handler)>(std::move(handler));
    commit.WhenDone([resume, guard]() mutable {
      asio::post(std::move(*resume));
      guard.reset();
    });
  };
  return asio::async_initiate<const asio::use_awaitable_t<>&, void()>(start, asio::use_awaitable);
}

asio::awaitable<void> Perform(const std::function<void()>& work) { co_return work(); }

bool WouldBlock(const Result<void>& result) {
  return !result && result.error().code == Code::kWouldBlock;
}

void CheckTables(Features features) {
  std::string taken(index::kCoreTables);
  for (const Feature* feature : features) {
    for (const Table& table : feature->tables) {
      ONCELOG_ASSERT(taken.find(table.letter) == std::string::npos);
      taken += table.letter;
    }
  }
}

}  // namespace

struct Engine::Recurring {
  Lane lane;
  std::function<void()> work;
  std::optional<Millis> finished_at;  // By the steady clock. None while it is under way.
};

Engine::Engine(Options options)
    : options_(std::move(options)),
      clock_(*options_.clock),
      tools_(options_.tools),
      watchdog_(tools_, clock_) {}

Engine::~Engine() {
  for (asio::thread_pool& pool : pools_) pool.join();
}

Result<std::unique_ptr<Engine>> Engine::Open(Options options) {
  CheckTables(options.features);
  std::unique_ptr<Engine> engine(new Engine(std::move(options)));
  Engine& self = *engine;
  auto log = self.options_.open_log({std::bind_front(&Metrics::CountSync, &self.metrics_),
                                     std::bind_front(&News::Grew, &self.news_),
                                     std::bind_front(&Engine::NoteElsewhere, &self)});
  if (!log) return Fail(log);
  self.log_ = std::move(*log);
  // A shared store has only now set the clock to its own time, which is no jump.
  self.clock_.Begin();
  if (auto indexed = Reindex(*self.log_, self.features(), self.options_.reindex); !indexed)
    return Fail(indexed);
  self.peers_ = Peers::For(self);
  self.runs_.emplace(Surroundings{*self.log_, self.features(), self.tools_, self.clock_,
                                  *self.peers_, self.parts_},
                     self.options_.cache_bytes, std::bind_front(&Engine::NoteDurable, &self));
  self.pools_.emplace_back(self.peers_->request_threads());
  while (self.pools_.size() < kLanes) self.pools_.emplace_back(1);

  self.peers_->Start();
  WatchClock(self);
  for (const Feature* feature : self.features()) {
    if (feature->start != nullptr) feature->start(self);
  }
  DoWhatFallsDue(self);
  return engine;
}

Result<void> Engine::Begin() {
  begun_ = true;
  NoteElsewhere("", "");
  const auto watched = RunsUnder(*log_, Key(index::kWatched));
  if (!watched) return Fail(watched);
  std::vector<std::pair<std::string, Epoch>> leases;
  for (const std::string& run : *watched) {
    const History history({*log_}, run);
    const auto loaded = history.Load();
    const auto unfinished = loaded ? history.AwaitsImport(loaded->state) : Fail(loaded);
    // One damaged run must not keep the others from being served. Using it gives the same error.
    if (!unfinished)
      spdlog::error("run '{}' cannot be watched: {}", run, unfinished.error().message);
    if (unfinished != false) continue;
    watchdog_.Observe(run, loaded->state);
    if (loaded->state.lease) leases.emplace_back(run, loaded->state.epoch);
  }
  // Each lease has its full time from when its worker can reach us again.
  for (const auto& [run, epoch] : leases) watchdog_.Renew(run, epoch);
  CorrectRunsDatedAhead(*this, /*serving=*/false);
  return {};
}

void Engine::NoteDurable(const Staged& staged, const State& before, const State& after) {
  if (!begun_) return;
  for (const Runs::Listener& listener : on_durable_) listener(staged, before, after);
  if (&before == &after) return;
  const std::string& run = staged.batch.extensions.front().run;
  staged.unfinished_import == true ? watchdog_.Observe(run, {}) : watchdog_.Observe(run, after);
  metrics_.CountCalls(staged, before, after);
}

void Engine::NoteElsewhere(std::string_view run, std::string_view type) {
  run.empty() ? news_.TellAll() : news_.Grew(run);
  if (!begun_) return;
  for (const Elsewhere& listener : on_elsewhere_) listener(run, type);
}

void Engine::Reconfigure(recovery::Tools tools) {
  tools_.Replace(std::move(tools));
  watchdog_.Reconsider();
}

void Engine::Every(Millis pause_ms, Lane lane, std::function<void()> work,
                   std::function<bool()> due) {
  const auto job = std::make_shared<Recurring>(Recurring{lane, std::move(work), clock_.Steady()});
  timer_.Add([this, job, pause_ms, due = std::move(due)](std::vector<Timer::Work>& started) {
    if (!job->finished_at || clock_.Steady() - *job->finished_at < pause_ms || (due && !due()))
      return;
    job->finished_at.reset();
    started.push_back(Recur(*job));
  });
}

Timer::Work Engine::Recur(Recurring& job) {
  co_await Offload(job.work, job.lane);
  job.finished_at = clock_.Steady();
}

Timer::Work Engine::Run() {
  const auto reachable = [this] {
    const Result<void> health = log_->Health();
    return health || health.error().code != Code::kUnavailable;
  };
  return timer_.Run(reachable, [this] { return stopping(); });
}

asio::awaitable<void> Engine::Offload(const std::function<void()>& work, Lane lane) {
  return asio::co_spawn(pools_.at(lane), Perform(work), asio::use_awaitable);
}

Async<void> Engine::Transact(const std::string& run, Weight weight,
                             const Runs::Operation& operation, Runs::Erased erased) {
  for (int tries = 0; tries < Runs::kTriesMax; ++tries) {
    Runs::Outcome outcome;
    if (weight == kLight) outcome = runs_->Transact(run, operation, log::Wait::kNo, erased);
    if (weight == kHeavy || WouldBlock(outcome.result)) {
      const std::function<void()> work = [&] {
        outcome = runs_->Transact(run, operation, log::Wait::kYes, erased);
      };
      co_await Offload(work);
    }
    if (!outcome.rests_on) co_return outcome.result;
    const bool lone = ++awaiting_commits_ == 1;
    if (lone) spin.Begin();
    // Through the event loop, so other requests are served meanwhile.
    while (lone && awaiting_commits_ == 1 && !outcome.rests_on->succeeded().has_value() &&
           spin.StayAwake()) {
      std::this_thread::yield();
      co_await asio::post(asio::use_awaitable);
    }
    if (!outcome.rests_on->succeeded().has_value()) co_await UntilDone(*outcome.rests_on);
    if (lone) spin.End();
    --awaiting_commits_;
    const Result<void>& committed = outcome.rests_on->result();
    if (committed) co_return outcome.result;
    // What only read a state that was then lost reads again, so reads go on when writes have
    // stopped.
    if (outcome.wrote && !Runs::WasOvertaken(committed)) co_return committed;
  }
  co_return Runs::KeepsChanging(run);
}

Async<std::shared_ptr<const State>> Engine::StateOf(const std::string& run) {
  std::shared_ptr<const State> state;
  const Runs::Operation read = [&](Transaction& transaction) -> Result<void> {
    state = transaction.shared_state();
    return state->version > 0 ? Result<void>() : NoSuchRun(run);
  };
  const Result<void> status = co_await Transact(run, kLight, read);
  if (!status) co_return Fail(status);
  co_return state;
}

}  // namespace oncelog::service
