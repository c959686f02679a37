#include "service/admin/retention.h"

#include <spdlog/spdlog.h>

#include "projector/cursor.h"
#include "service/admin/erasure.h"
#include "service/engine/timed/clock_jumps.h"
#include "service/features/children/children.h"
#include "service/features/forks/forks.h"

namespace oncelog::service {
namespace {

std::optional<Millis> AgeFor(const Retention& retention, std::string_view status) {
  if (status == "ended") return retention.ended_ms;
  return status == "idle" ? retention.idle_ms : std::nullopt;
}

bool IsWaitedOn(const State& state) {
  const bool queued = state.started != 0 && state.work.ready_at != 0;
  return queued || !state.calls.empty() || !state.alerts->empty();
}

Result<bool> IsPastItsAge(Transaction& transaction, const Retention& retention, Millis now) {
  const State& state = transaction.state();
  const std::optional<Millis> age = AgeFor(retention, Status(state));
  if (state.version == 0 || !age || now - state.at < *age || IsWaitedOn(state)) return false;
  for (const Feature* feature : transaction.around().features) {
    Result<bool> spared = feature->spares != nullptr ? feature->spares(transaction) : false;
    if (spared != false) return spared ? Result<bool>(false) : spared;
  }
  return true;
}

// What retention erases with the run, which is past its age. Nothing if the run must stay for one
// of them.
Result<std::optional<std::set<std::string>>> SpentDescendants(Transaction& transaction) {
  auto runs = AllDescendants(transaction);
  if (!runs) return Fail(runs);
  // So many go one by one, each at its own age, and the run after them.
  if (runs->size() > kErasedAtOnce) return std::nullopt;
  for (const std::string& run : *runs) {
    const Result<Transaction*> below = transaction.Also(run);
    const Result<bool> forked = below ? HasFork(**below) : Fail(below);
    if (!forked) return Fail(forked);
    if (*forked || IsWaitedOn((*below)->state())) return std::nullopt;
  }
  return std::move(*runs);
}

struct Retained {
  std::size_t count = 0;
  std::vector<std::string> runs;  // The first page of them.
};

// One run that fails stops no other, and its error comes at the end.
Result<Retained> Retain(Engine& engine, const Caller& caller, const Retention& retention) {
  const Millis now = engine.clock().Now();
  Retained retained;
  Result<void> status;
  std::map<std::string, std::set<std::string>> chosen;  // With the runs that go with each.
  std::set<std::string> relatives;                      // Those that could be counted twice.
  // Decided under the run's lock, so that a run which has just come to life is spared.
  const auto record = [&](Transaction& transaction) -> Result<void> {
    chosen.erase(transaction.run());
    const Result<bool> past = IsPastItsAge(transaction, retention, now);
    if (!past.value_or(false)) return StatusOf(past);
    const auto spent = SpentDescendants(transaction);
    if (!spent) return Fail(spent);
    const std::optional<std::set<std::string>>& descendants = *spent;
    if (!descendants) return {};
    chosen[transaction.run()] = *descendants;
    transaction.ActFor(caller);
    return retention.dry_run ? Result<void>()
                             : AddFamilyErased(transaction, *descendants, "retention");
  };
  const auto count = [&](const std::string& run) {
    if (run.find('~') != std::string::npos && !relatives.insert(run).second) return;
    if (retained.count++ < kPageItemsMax) retained.runs.push_back(run);
  };
  for (const std::string_view table : {"ended", "idle"}) {
    const std::optional<Millis> age = AgeFor(retention, table);
    for (std::string from; age && !engine.stopping();) {
      auto runs = RunsUnder(engine.log(), Key(index::kByStatus, table), kErasedAtOnce, from);
      if (!runs) return Fail(runs);
      if (runs->empty()) break;
      from = Key(index::kByStatus, table, runs->back()) + '\0';
      // A first look, which loads no state.
      std::erase_if(*runs, [&](const std::string& run) {
        const Result<Event> last = LastEvent(engine.log(), run);
        return IsServers(run) || !last || now - (*last)->at() < *age;
      });
      const std::vector<Result<void>> results =
          engine.runs().Perform(*runs, record, Runs::kSeeErased);
      for (std::size_t i = 0; i < runs->size(); ++i) {
        const std::string& run = (*runs)[i];
        KeepFirst(status, run, results[i]);
        const auto family = chosen.extract(run);
        if (!family || !results[i]) continue;
        count(run);
        std::ranges::for_each(family.mapped(), count);
      }
      if (auto finished = retention.dry_run ? Result<void>() : FinishErasures(engine); status)
        status = finished;
    }
  }
  if (!status) return Fail(fmt::format("{} other run(s) are erased", retained.count), status);
  if (retained.count > 0) {
    spdlog::info("retention {} {} run(s){}", retention.dry_run ? "would erase" : "erased",
                 retained.count, caller.AsAsked());
  }
  return retained;
}

struct Retainer {
  // Whether it is time for the configured retention, which it then takes for its thread.
  bool Take(const WaryClock& clock) {
    constexpr Millis kHourMs = 3'600'000;
    // What a clock that is ahead would have it erase cannot be brought back.
    if (!configured.on() || RecentJump(clock)) return false;
    const Millis age = std::min(configured.ended_ms.value_or(kIntegerMax),
                                configured.idle_ms.value_or(kIntegerMax));
    // Soon after a start, too, or a server that is often restarted would never get to it.
    const Millis pause = std::clamp<Millis>(age / 10, 1000, taken.on() ? kHourMs : 60'000);
    if (clock.Steady() - finished_at < pause) return false;
    taken = configured;
    return true;
  }

  Retention configured;
  Retention taken;
  Millis finished_at = 0;  // By the steady clock.
};

}  // namespace

void StartRetention(Engine& engine) {
  auto& retainer = engine.parts().Make<Retainer>();
  retainer.finished_at = engine.clock().Steady();
  const auto retain = [&] {
    if (const auto retained = Retain(engine, Caller(), retainer.taken); !retained)
      spdlog::warn("retention failed: {}", retained.error().message);
    retainer.finished_at = engine.clock().Steady();
  };
  engine.Every(0, Engine::kChores, retain, [&] { return retainer.Take(engine.clock()); });
}

void ConfigureRetention(Engine& engine, const Retention& retention) {
  engine.parts().Get<Retainer>().configured = retention;
}

Async<std::string> PostRetention(Exchange& exchange) {
  const Retention configured = exchange.engine.parts().Get<Retainer>().configured;
  return AnswerBody(
      exchange, Engine::kChores, [&exchange, configured](Fields& fields) -> Result<std::string> {
        fields.AllowOnly({"dry_run", "ended_ms", "idle_ms"});
        Retention asked{fields.Integer("ended_ms", Fields::kOptional, 1),
                        fields.Integer("idle_ms", Fields::kOptional, 1), fields.Flag("dry_run")};
        if (!fields.status()) return Fail(fields.status());
        // A configuration that is only being tried out erases nothing, whoever sets it off.
        if (!asked.on())
          asked = {configured.ended_ms, configured.idle_ms, asked.dry_run || configured.dry_run};
        if (!asked.on())
          return Fail(Code::kInvalid,
                      "no retention is configured; give an age for ended or idle runs");
        const auto retained = Retain(exchange.engine, exchange.caller, asked);
        if (!retained) return Fail(retained);
        if (exchange.engine.stopping())
          return Fail(Code::kOutcomeUnknown, "the server is stopping; send it again");
        return json::ObjectOf("dry_run", asked.dry_run, "count", retained->count, "runs",
                              retained->runs);
      });
}

}  // namespace oncelog::service
