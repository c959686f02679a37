#include "projector/work.h"

namespace oncelog::projector {
namespace {

constexpr std::uint32_t kStuckAfter = 5;

Millis BackOffMs(std::uint32_t fruitless) {
  return fruitless == 0 ? 0 : std::min<Millis>(Millis{250} << std::min(fruitless, 20U), 300'000);
}

bool IsProgress(const Event& event) {
  using enum fb::Kind;
  const fb::Kind kind = event->kind();
  return kind == tool_intent || kind == compaction || kind == checkpoint || kind == fact_recorded ||
         kind == task_added || kind == task_closed || kind == run_rewound ||
         (kind == model_done && event->stop() != fb::Stop::error);
}

// An imported run may look as if it had work. A label or a note on it must not set a worker going.
bool MakesWork(const State& state, const Event& event) {
  using enum fb::Kind;
  const fb::Kind kind = event->kind();
  if (event->imported()) return false;
  if (kind == run_configured) return event->sets_policy();
  if (kind == checkpoint) return !state.rewinds->bounds.empty();  // It may finish a rewind.
  return kind != x && kind != alert_acknowledged && kind != fact_recorded && kind != task_added &&
         kind != task_closed && kind != run_restored;
}

void NoteProgress(State& state) {
  state.work.progressed = true;
  state.work.fruitless = 0;
  Clear(state, fb::AlertKind::stuck);
}

}  // namespace

bool HasWork(const State& state, Millis now, const Outside& outside) {
  if (state.lease || state.rewinds->unfinished != 0) return false;
  const std::string_view next = Next(state, now, outside);
  if (next == "idle") return state.lease_end == fb::LeaseEnd::expired || state.work.news;
  return next == "run_tools" || next == "call_model";
}

void NoteClosing(State& state, const Call& call, CallState before, const Event& event) {
  if (IsOpen(call.state) || call.rewound || state.rewound(call.intent)) return;
  NoteProgress(state);
  // A worker that is about to release the run, since its step has to wait, would miss this.
  const bool unheard = call.turn == 0 && event->epoch() == 0 && before != CallState::maybe_done;
  state.work.news |= (!state.lease || unheard) && state.epoch != 0 && !event->imported();
}

void TrackWork(State& state, const Event& event, bool had_lease) {
  fb::WorkT& work = state.work;
  if (IsProgress(event)) NoteProgress(state);
  if (event->kind() == fb::Kind::lease_began) work.progressed = work.news = false;
  if (event->alert() == fb::AlertKind::stuck) work.fruitless = 0;
  const bool has_work = HasWork(state, event->at());
  if (had_lease && !state.lease) {
    const bool left_undone = has_work || state.lease_end == fb::LeaseEnd::expired;
    work.fruitless = !work.progressed && left_undone ? work.fruitless + 1 : 0;
  }
  if (!has_work) {
    work.ready_at = 0;
  } else if (work.ready_at == 0 && (had_lease || MakesWork(state, event))) {
    work.ready_at = event->at() + BackOffMs(work.fruitless);
    if (work.fruitless >= kStuckAfter) Raise(state, {{}, fb::AlertKind::stuck, "", event->at()});
  } else if (work.fruitless == 0) {
    work.ready_at = std::min(work.ready_at, event->at());
  }
}

}  // namespace oncelog::projector
