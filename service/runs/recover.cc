#include "service/runs/recover.h"

#include <spdlog/spdlog.h>

#include "projector/permit.h"
#include "recovery/probe_queue.h"
#include "service/runs/findings.h"
#include "service/runs/leases.h"
#include "service/runs/views.h"

namespace oncelog::service {
namespace {

Result<ResumeRequest> ParseResume(json::Value body) {
  Fields fields(body, "");
  fields.AllowOnly({"worker", "id", "ttl_ms", "take_over", "share"});
  ResumeRequest request = ReadResume(fields);
  request.share = fields.Flag("share");
  if (!fields.status()) return Fail(fields.status());
  return request;
}

// Gives the lease its full time, and `extra_ms`.
Async<void> Renew(Engine& engine, const std::string& run, Epoch epoch, Millis extra_ms) {
  if (epoch == 0) co_return Result<void>();
  engine.watchdog().Renew(run, epoch, extra_ms);
  const Runs::Operation renew = [&](Transaction& transaction) {
    return engine.peers().ShareLease(transaction, epoch, extra_ms);
  };
  co_return co_await engine.Transact(run, Engine::kLight, renew);
}

// Adds the steps that were settled to `settled`.
Async<void> Record(Engine& engine, const Caller& caller, const std::string& run,
                   const std::vector<recovery::Finding>& findings, std::set<Step>& settled) {
  if (findings.empty()) co_return Result<void>();
  Result<std::set<Step>> steps;
  const Runs::Operation record = [&](Transaction& transaction) -> Result<void> {
    if (transaction.state().version == 0) return NoSuchRun(run);
    transaction.ActFor(caller);
    steps = RecordFindings(transaction, findings);
    return StatusOf(steps);
  };
  const Result<void> recorded = co_await engine.Transact(run, Engine::kHeavy, record);
  if (recorded) settled.merge(*steps);
  co_return recorded;
}

// Sends the questions, and records what comes of them. `epoch` is a lease to keep open meanwhile.
// Leaves in `questions` those that got no place.
Async<void> Send(Engine& engine, const std::string& run, std::vector<recovery::Question>& questions,
                 Epoch epoch, std::set<Step>& settled) {
  if (questions.empty()) co_return Result<void>();
  Millis longest = 0;
  for (const recovery::Question& question : questions)
    longest = std::max(longest, engine.tools()[question.tool].probe_timeout_ms);
  const Result<void> renewed = co_await Renew(engine, run, epoch, 2 * longest + kRecordingMs);
  if (!renewed) co_return renewed;

  auto& prober = engine.parts().Get<recovery::Prober>();
  std::vector<recovery::Finding> all = co_await prober.Ask(questions);
  std::vector<recovery::Finding> findings;
  std::vector<recovery::Question> unsent;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (!all[i].sent_at) {
      unsent.push_back(std::move(questions[i]));
      continue;
    }
    engine.metrics().CountProbe(all[i].answer);
    engine.parts().Get<recovery::ProbeQueue>().Note(questions[i].tool, all[i].error.empty(),
                                                    engine.clock().Steady());
    findings.push_back(std::move(all[i]));
  }
  questions = std::move(unsent);
  const Caller server;
  co_return co_await Record(engine, server, run, findings, settled);
}

// The questions about those of the run's doubts that are wanted.
Async<std::vector<recovery::Question>> Doubts(Engine& engine, const std::string& run,
                                              const Wanted& wanted) {
  // The doubt must be durable before a tool is told to seal its key.
  const auto state = co_await engine.StateOf(run);
  if (!state) co_return Fail(state);
  Result<std::vector<recovery::Question>> questions;
  const std::function<void()> work = [&] {
    questions = Questions(engine.HistoryOf(run), **state, engine.tools(), wanted);
  };
  if (std::ranges::any_of((*state)->calls, recovery::Probeable)) co_await engine.Offload(work);
  co_return questions;
}

// For a request. A tool whose probe keeps failing is asked about its latest doubt, and about the
// others only if it answers.
Async<void> Probe(Engine& engine, const std::string& run, const Wanted& wanted, Epoch epoch,
                  std::set<Step>& settled) {
  auto questions = co_await Doubts(engine, run, wanted);
  if (!questions) co_return Fail(questions);
  const auto& queue = engine.parts().Get<recovery::ProbeQueue>();
  std::vector<recovery::Question> first;
  std::vector<recovery::Question> rest;
  std::set<std::string> tried;
  for (auto next = questions->rbegin(); next != questions->rend(); ++next) {
    const bool waits = queue.IsFailing(next->tool) && !tried.insert(next->tool).second;
    (waits ? rest : first).push_back(std::move(*next));
  }
  std::ranges::reverse(first);
  const Result<void> sent = co_await Send(engine, run, first, epoch, settled);
  if (!sent) co_return sent;
  std::erase_if(rest, [&](const auto& question) { return queue.IsFailing(question.tool); });
  co_return co_await Send(engine, run, rest, epoch, settled);
}

// Probes what is in doubt, or `only` those calls, and answers with the run's view.
Async<std::string> Recovered(Exchange& exchange, Epoch epoch, const std::set<std::string>* only,
                             std::set<Step>& settled) {
  const Wanted wanted = [&](const Call& call) {
    return only == nullptr || only->contains(call.id);
  };
  const Result<void> probed = co_await Probe(exchange.engine, exchange.run, wanted, epoch, settled);
  if (!probed) co_return Fail(probed);
  const Viewer viewer = [&](const History& history, const Viewpoint& view) -> Result<std::string> {
    json::Writer out;
    out.BeginObject();
    if (epoch != 0 && !view.state.has_ended()) {
      if (!view.state.holds(epoch)) return Fenced(view.state, epoch);
      out.Field("epoch", epoch);
    }
    std::vector<Call> calls;
    for (const Step step : settled) {
      Result<Call> call = history.CallAtStep(view.state, step);
      if (!call) return Fail(call);
      calls.push_back(std::move(*call));
    }
    const Result<void> written = WriteWholeRun(out, history, view, exchange.caller.prefix);
    return FinishObject(out, written ? WriteCalls(out, "settled", view, calls) : written);
  };
  co_return co_await Read(exchange, viewer);
}

void LogFailure(const std::string& run, const Result<void>& status) {
  if (!status) spdlog::warn("run '{}': the watchdog failed: {}", run, status.error().message);
}

Timer::Work Expire(Engine& engine, std::string run) {
  const Runs::Operation expire = ExpireLease;
  const Result<void> status = co_await engine.Transact(run, Engine::kLight, expire);
  LogFailure(run, status);
}

Timer::Work ProbeDue(Engine& engine, std::string run, std::vector<recovery::DueProbe> due) {
  const Wanted wanted = [&](const Call& call) {
    return std::ranges::count(due, call.step, &recovery::DueProbe::step) > 0;
  };
  auto questions = co_await Doubts(engine, run, wanted);
  Result<void> status = StatusOf(questions);
  std::set<Step> settled;
  if (questions) status = co_await Send(engine, run, *questions, 0, settled);
  if (!settled.empty()) spdlog::info("run '{}': probes settled {} call(s)", run, settled.size());
  LogFailure(run, status);

  // One that found no place keeps its turn, and is not put off.
  auto& queue = engine.parts().Get<recovery::ProbeQueue>();
  std::erase_if(due, [&](const recovery::DueProbe& probe) {
    queue.Finish(probe);
    const bool unsent =
        status && std::ranges::count(*questions, probe.step, &recovery::Question::step) > 0;
    if (unsent) queue.Add(run, probe);
    return unsent;
  });
  engine.watchdog().Probed(run, due);
}

}  // namespace

Async<std::string> PostResume(Exchange& exchange) {
  const auto request = co_await Parse(exchange, ParseResume);
  if (!request) co_return Fail(request);
  Result<Epoch> epoch;
  const Runs::Operation begin = [&](Transaction& transaction) {
    transaction.ActFor(exchange.caller);
    epoch = BeginLease(transaction, *request);
    return StatusOf(epoch);
  };
  const Result<void> begun = co_await exchange.engine.Transact(exchange.run, Engine::kLight, begin);
  if (!begun) co_return Fail(begun);
  co_return co_await Resumed(exchange, *epoch);
}

Async<std::string> Resumed(Exchange& exchange, Epoch epoch) {
  // The lease's time begins with the reply, however long recovery takes.
  exchange.engine.watchdog().Renew(exchange.run, epoch, kRecordingMs);
  std::set<Step> settled;
  Result<std::string> reply = co_await Recovered(exchange, epoch, nullptr, settled);
  const Result<void> renewed = co_await Renew(exchange.engine, exchange.run, epoch, 0);
  if (!renewed) reply = Fail(renewed);
  // The lease has begun all the same.
  if (!reply && reply.error().code == Code::kUnavailable)
    reply.error().code = Code::kOutcomeUnknown;
  co_return reply;
}

Async<std::string> PostRecover(Exchange& exchange) {
  if (exchange.body.empty()) exchange.body = "{}";
  const auto request = co_await Parse(exchange, ParseRecover);
  if (!request) co_return Fail(request);
  std::set<Step> settled;
  const Result<void> recorded =
      co_await Record(exchange.engine, exchange.caller, exchange.run, request->answers, settled);
  if (!recorded) co_return Fail(recorded);
  const std::optional<std::set<std::string>>& only = request->only;
  co_return co_await Recovered(exchange, 0, only ? &*only : nullptr, settled);
}

void StartRecovery(Engine& engine) {
  engine.parts().Make<recovery::Prober>(engine.tools(), engine.clock());
  auto& queue = engine.parts().Make<recovery::ProbeQueue>();
  // Side by side, so that a slow probe delays no expiry.
  engine.timer().Add([&engine, &queue](std::vector<Timer::Work>& due) {
    for (recovery::Duty& duty : engine.watchdog().TakeDue()) {
      if (duty.lease_expired) due.push_back(Expire(engine, duty.run));
      for (recovery::DueProbe& probe : duty.probes) queue.Add(duty.run, std::move(probe));
    }
    for (auto& [run, probes] : queue.Take(engine.clock().Steady()))
      due.push_back(ProbeDue(engine, run, std::move(probes)));
  });
}

}  // namespace oncelog::service
