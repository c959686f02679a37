#include "projector/features/claims.h"

#include "projector/features/retries.h"

namespace oncelog::projector {
namespace {

constexpr std::uint32_t kStuckAfter = 5;

Millis BackOffMs(std::uint32_t fruitless) {
  return fruitless == 0 ? 0 : std::min<Millis>(Millis{250} << std::min(fruitless, 20U), 300'000);
}

// What a program that is replayed does not record a second time.
bool IsAdvance(const Event& event) {
  return event->kind() == fb::Kind::tool_intent ||
         (event->kind() == fb::Kind::model_done && event->stop() != fb::Stop::error);
}

bool IsProgress(const Event& event) {
  using enum fb::Kind;
  const fb::Kind kind = event->kind();
  return IsAdvance(event) || kind == compaction || kind == checkpoint || kind == fact_recorded ||
         kind == task_added || kind == task_closed || kind == run_rewound;
}

// An imported run may look as if it had work. A label or a note on it must not set a worker going.
bool MakesWork(const State& state, const Event& event) {
  using enum fb::Kind;
  const fb::Kind kind = event->kind();
  if (event->imported()) return false;
  if (kind == run_configured) return event->sets_policy();
  if (kind == checkpoint) return !state.rewinds->bounds.empty();  // It may finish a rewind.
  if (kind == alert_acknowledged)
    return event->alert() == fb::AlertKind::parked && state.epoch != 0;
  return kind != x && kind != fact_recorded && kind != task_added && kind != task_closed &&
         kind != run_restored && kind != run_trusted && kind != clock_corrected &&
         kind != run_redacted;
}

void NoteProgress(State& state) {
  state.work.progressed = true;
  if (state.work.failing) return;
  state.work.fruitless = 0;
  Clear(state, fb::AlertKind::stuck);
}

// Counts the lease that the event has ended among those in a row that got nowhere, or ends the row.
void JudgeLease(State& state, const Event& event) {
  fb::WorkT& work = state.work;
  const json::Object end(event->kind() == fb::Kind::lease_ended ? event.data() : json::Value());
  const bool park = end["park"].is_true();
  const bool raised = end["error"].is_string() && !park;
  work.news |= raised;
  if (end["error"].is_string()) work.error = event->seq();
  const bool expired = state.lease_end == fb::LeaseEnd::expired;
  // What was cut off beside a wait may be what ends that wait.
  work.woken |= (raised || expired) &&
                std::ranges::any_of(state.calls, [](const Call& call) { return call.wait.begun; });
  const bool has_work = HasWork(state, event.time());
  const bool left_undone = has_work || expired;
  const bool failed = raised || (left_undone && event.decided()["stalled"].is_true());
  if (std::exchange(work.failing, failed) && !failed && (work.progressed || !left_undone))
    NoteProgress(state);
  work.fruitless = failed || (left_undone && !work.progressed) ? work.fruitless + 1 : 0;
  if (!park || !has_work) return;
  work.fruitless = 0;
  Raise(state, {{}, fb::AlertKind::parked, "", event.time()});
}

// The first time after `now` at which a wait ends and the run has work, or 0.
Millis WakeAt(const State& state, Millis now) {
  if (state.lease) return 0;
  constexpr Millis kNever = INT64_MAX;
  std::array<Millis, 2> firsts = {kNever, kNever};
  for (const Call& call : state.calls) {
    const fb::RetriesT& retries = call.retries;
    if (retries.due_at > now && MayCall(state, call, retries.due_at))
      firsts[0] = std::min(firsts[0], retries.due_at);
    if (AwaitsWorkersProbe(call) && retries.probe_at > now)
      firsts[1] = std::min(firsts[1], retries.probe_at);
  }
  std::ranges::sort(firsts);
  for (const Millis time : firsts) {
    if (time != kNever && HasWork(state, time)) return time;
  }
  return 0;
}

}  // namespace

bool HasWork(const State& state, Millis now, const Outside& outside) {
  if (state.lease || state.rewinds->unfinished != 0 || HasAlert(state, fb::AlertKind::parked))
    return false;
  const std::string_view next = Next(state, now, outside);
  // A program may have something to do beside the steps that still wait.
  if (next == "cancel" || (state.work.woken && next != "ended")) return true;
  if (next == "idle") return state.lease_end == fb::LeaseEnd::expired || state.work.news;
  if (next == "settle") {
    return std::ranges::any_of(state.calls, [&](const Call& call) {
      return (AwaitsWorkersProbe(call) && call.retries.probe_at <= now) ||
             (call.retries.due_at != 0 && MayCall(state, call, now, outside));
    });
  }
  return next == "run_tools" || next == "call_model";
}

void NoteClosing(State& state, const Call& call, CallState before, const Event& event) {
  if (IsOpen(call.state) || call.rewound || state.rewound(call.intent)) return;
  NoteProgress(state);
  state.work.advanced = true;
  // The reply to its own request tells the worker.
  if ((call.wait.begun || call.guards.cancel_requested) && event.data()["at_once"]) return;
  state.work.woken |= call.wait.begun && !event->imported();
  // A worker that is about to release the run, since its step has to wait, would miss this.
  const bool unheard = call.turn == 0 && event.author() != Author::kWorker &&
                       (before != CallState::maybe_done || event.decided()["news"]);
  state.work.news |= (!state.lease || unheard) && state.epoch != 0 && !event->imported();
}

void TrackWork(State& state, const Event& event, bool had_lease) {
  fb::WorkT& work = state.work;
  if (IsProgress(event)) NoteProgress(state);
  work.advanced |= IsAdvance(event);
  const bool began = event->kind() == fb::Kind::lease_began;
  if (began) work.progressed = work.advanced = work.news = work.woken = false;
  work.news |= event->kind() == fb::Kind::run_started;
  const bool cancelled = event->seq() == state.cancel->seq && !event->imported();
  work.woken |= cancelled;
  if (began) work.error = 0;
  if (began || cancelled || event->kind() == fb::Kind::user_message)
    Clear(state, fb::AlertKind::parked);
  // Whatever made the workers fail, someone has seen to it.
  if (event->alert() == fb::AlertKind::stuck || cancelled ||
      (event->kind() == fb::Kind::tool_settled && event.decided()["supplies"]))
    work.fruitless = 0;
  if (had_lease && !state.lease) JudgeLease(state, event);
  const bool has_work = HasWork(state, event.time());
  const bool waited = std::exchange(work.waits, false);
  if (!has_work) {
    work.ready_at = WakeAt(state, event.time());
    work.waits = work.ready_at != 0;
  } else if (work.ready_at == 0 && (had_lease || MakesWork(state, event))) {
    work.ready_at = event.time() + BackOffMs(work.fruitless);
    if (work.fruitless >= kStuckAfter) Raise(state, {{}, fb::AlertKind::stuck, "", event.time()});
  } else if (work.fruitless == 0 || waited) {
    work.ready_at = std::min(work.ready_at, event.time());
  }
}

}  // namespace oncelog::projector
