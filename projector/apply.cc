#include "projector/apply.h"

#include "base/limits.h"
#include "projector/features/approvals.h"
#include "projector/features/budgets.h"
#include "projector/features/cancels.h"
#include "projector/features/children.h"
#include "projector/features/claims.h"
#include "projector/features/deploys.h"
#include "projector/features/facts.h"
#include "projector/features/forks.h"
#include "projector/features/repeats.h"
#include "projector/features/retries.h"
#include "projector/features/rewinds.h"
#include "projector/features/streams.h"
#include "projector/features/tasks.h"
#include "projector/features/triggers.h"
#include "projector/features/waits.h"
#include "projector/times.h"
#include "projector/transcript/turns.h"
#include "projector/usage.h"

namespace oncelog::projector {
namespace {

using fb::Kind;

bool FollowsTheEnd(Kind kind) {
  return kind == Kind::tool_result || kind == Kind::tool_settled || kind == Kind::tool_probe ||
         kind == Kind::alert_acknowledged || kind == Kind::run_erased ||
         kind == Kind::run_redacted || kind == Kind::clock_corrected || kind == Kind::x;
}

void Configure(State& state, const Event& event) {
  if (event->sets_policy()) SetPolicy(state, event);
  if (event->sets_env()) state.env = event->seq();
  if (event->sets_labels()) state.labels = CopyOnWrite(ToLabels(event->labels()));
  if (event->drop_opaque()) state.signed_from = state.opaque_from = event->seq();
  if (!event->sets_agent()) return;
  state.agent = event->seq();
  state.policies = CopyOnWrite(ToPolicies(event->policies()));
  if (state.prompt_digest != event->prompt_digest()) state.signed_from = event->seq();
  state.prompt_digest = event->prompt_digest();
}

void EndLease(State& state, const Event& event, fb::LeaseEnd reason) {
  state.lease.reset();
  state.lease_end = reason;
  for (Call& call : state.calls) FallIntoDoubt(call, event.time());
  ScheduleWorkersProbes(state, event.time());
  if (state.turn.open()) CloseTurn(state, fb::Stop::error);
}

Result<void> BeginLease(State& state, const Event& event) {
  if (state.lease || event->epoch() <= state.epoch) {
    return Fail(Code::kInvalid, "a lease must begin after the last has ended, with a higher epoch");
  }
  if (state.turn.open()) CloseTurn(state, fb::Stop::error);
  state.epoch = event->epoch();
  state.lease = Lease{std::string(Text(event->worker())), event->ttl_ms(),
                      std::string(event->claimed() ? event.id() : "")};
  return {};
}

Result<void> StartRun(State& state, const Event& event) {
  if (state.started != 0 || state.epoch != 0)
    return Fail(Code::kWrongState, "the run has begun already; a new one needs another id");
  Configure(state, event);
  state.started = event->seq();
  return {};
}

Failure StillOpen(const Call& call) {
  const char* way_out = HasNotStarted(call.state)
                            ? "If the program no longer has that step, settle it as cancelled"
                        : call.state == CallState::maybe_done ? "Settle it"
                                                              : "Wait for it";
  Failure open =
      Fail(Code::kCallsOpen, "call '{}' ({}) is {}. {}, or end the run as failed or cancelled",
           call.id, call.tool, EnumNameCallState(call.state), way_out);
  open.value().members.emplace_back("open_call", json::Quoted(call.id));
  return open;
}

Result<void> EndRun(State& state, const Event& event) {
  const auto open = std::ranges::find(state.calls, false, &Call::rewound);
  if (event->outcome() == fb::Outcome::completed && open != state.calls.end())
    return StillOpen(*open);
  EndLease(state, event, state.lease ? fb::LeaseEnd::released : state.lease_end);
  state.ended = event->outcome();
  Clear(state, fb::AlertKind::stuck);
  Clear(state, fb::AlertKind::unhealthy);
  Clear(state, fb::AlertKind::parked);
  return {};
}

Result<void> Restore(State& state, const Event& event) {
  if (event->floor() <= HighestNumber(state)) {
    return Fail(Code::kInvalid, "data.floor must be above every epoch and attempt so far");
  }
  EndLease(state, event, state.lease ? fb::LeaseEnd::expired : state.lease_end);
  state.epoch = event->floor();
  for (Call& call : state.calls) AssumeLostAttempts(call, event, event->floor(), call.intended_at);
  if (const auto since = event.data()["lost_since"].Integer()) {
    // What an earlier restore lost is still lost.
    if (state.amnesia.floor == 0) state.amnesia.since = *since;
    state.amnesia.floor = event->floor();
  }
  return {};
}

// A step that is replayed after a restore has the key that it had in the part that was lost.
void DoubtIfForgotten(State& state, Call& call, const Event& intent) {
  if (state.amnesia.floor == 0 || call.repeat == fb::Repeat::safe) return;
  HoldTwins(state);  // While it still counts as not started.
  call.guards.restored = true;
  AssumeLostAttempts(call, intent, state.amnesia.floor, state.amnesia.since);
}

Result<void> Intend(State& state, const Event& event) {
  if (state.calls.size() >= kOpenCallsMax) {
    return Fail(Code::kTooManyCalls, "the run has {} open calls; finish or settle some first",
                kOpenCallsMax);
  }
  if (event->step() != state.step + 1) return Fail(Code::kInvalid, "steps must be dense");
  Call& call = state.calls.emplace_back();
  call.id = event.id();
  call.tool = Text(event->tool());
  call.key = Text(event->key());
  call.step = ++state.step;
  call.intent = event->seq();
  call.intended_at = event.time();
  call.repeat = event->repeat();
  call.key_ttl_ms = event->key_ttl_ms();
  call.max_attempts = event->max_attempts();
  TakeGuards(state, call, event);
  ShowIntent(state, call);
  NoteStep(state, call, event);
  if (event.author() == Author::kWorker) DoubtIfForgotten(state, call, event);
  return {};
}

void Acknowledge(State& state, const Event& event) {
  const std::string_view named = Text(event->call());
  Clear(state, event->alert(), named);
  if (event->alert() != fb::AlertKind::overdue) return;
  for (Call& call : state.calls) call.overdue_acknowledged |= named.empty() || named == call.id;
}

Result<void> Report(State& state, Call& call, const Event& event) {
  const Result<bool> contradiction = TakeResult(call, event);
  if (contradiction.value_or(false) && !event->imported())
    Raise(state, {{}, fb::AlertKind::contradiction, call.id, event.time()});
  return StatusOf(contradiction);
}

Result<void> BeginAttempt(State& state, Call& call, const Event& event) {
  state.attempted += call.attempts.size() == (call.guards.restored ? 1 : 0) ? 1 : 0;
  if (event->child() != nullptr) state.family.Edit().has_children = true;
  return StartAttempt(call, event);
}

void NoteChange(State& state, Call& call, CallState before, const Event& event) {
  if (!IsOpen(call.state)) ShowOutcome(state, call, before, event->seq());
  TrackRepeats(state, call, before);
  TrackEffect(state, call);
  EndWait(state, call, event);
  NoteCancelled(state, call, event);
  NoteClosing(state, call, before, event);
}

Result<void> ApplyToCall(State& state, Call& call, const Event& event) {
  const CallState before = call.state;
  Result<void> applied;
  if (event->kind() == Kind::tool_call) applied = BeginAttempt(state, call, event);
  if (event->kind() == Kind::tool_result) applied = Report(state, call, event);
  if (event->kind() == Kind::tool_settled) applied = Settle(call, event);
  if (event->kind() == Kind::tool_approval) applied = Decide(state, call, event);
  if (event->kind() == Kind::tool_delivered) applied = Deliver(state, call);
  if (event->kind() == Kind::tool_waiting) applied = BeginWait(call, event);
  if (event->kind() == Kind::tool_unfit) applied = TakeUnfit(call, event);
  if (event->kind() == Kind::tool_guarded) {
    TakeOnce(state, call, event);
    TakeHold(call, event);
  }
  if (event->kind() == Kind::tool_probe) {
    call.last_probe = {event->attempt(), event->answer(), event->sealed()};
  }
  if (!applied) return applied;
  TrackRetries(call, event);
  if (call.state != before) NoteChange(state, call, before, event);
  return {};
}

// After every event: a call that has not started may have to wait, or may never start.
void ReviewUnstarted(State& state, const Event& event) {
  HoldTwins(state);
  for (Call& call : state.calls) {
    const CallState before = call.state;
    if (!HasNotStarted(before)) continue;
    if (call.guards.needs_approval) call.state = CallState::awaiting_approval;
    if (!state.has_ended() && !call.rewound) continue;
    call.state = CallState::cancelled;
    NoteChange(state, call, before, event);
  }
}

Result<void> Dispatch(State& state, const Event& event, const Past& past) {
  const std::string_view named = Text(event->call());
  auto call = std::ranges::find(state.calls, named, &Call::id);
  if (!named.empty() && call == state.calls.end()) {
    auto found = past.FindCall(state, named);
    if (!found) return Fail(found);
    std::optional<Call>& closed = *found;
    if (!closed) {
      return Fail(Code::kNoSuchCall, "there is no call '{}'; a call's name is its tool.intent's id",
                  named);
    }
    call = state.calls.insert(call, std::move(*closed));
  }
  switch (event->kind()) {
    case Kind::x:
      NoteOtherStep(state, event);
      return {};
    case Kind::canonical_set:
    case Kind::canonical_removed:
    case Kind::blob_stored:
    case Kind::once_kept:
      return {};
    case Kind::run_configured:
      Configure(state, event);
      return {};
    case Kind::run_started:
      return StartRun(state, event);
    case Kind::run_ended:
      return EndRun(state, event);
    case Kind::run_restored:
      return Restore(state, event);
    case Kind::run_trusted:
      if (state.version == 0) return Fail(Code::kNoSuchRun, "there is no such run to trust");
      state.amnesia = {};
      return {};
    case Kind::clock_corrected:
      CorrectTimes(state, event);
      return {};
    case Kind::run_redacted:
      state.signed_from = event->seq();  // What a model has signed may have changed.
      return {};
    case Kind::run_erased:
      state = State();
      state.erased = true;
      state.epoch = event->floor();
      return {};
    case Kind::user_message:
      state.parts.Push({.message = event->seq(), .event = event->seq(), .kind = PartKind::user});
      NoteOtherStep(state, event);
      return {};
    case Kind::model_request:
      return OpenTurn(state, event);
    case Kind::model_output:
    case Kind::model_done:
      return ContinueTurn(state, event);
    case Kind::model_usage:
      CountUsage(state, event);
      return {};
    case Kind::compaction:
      return Compact(state, event);
    case Kind::tool_intent:
      return Intend(state, event);
    case Kind::tool_call:
    case Kind::tool_result:
    case Kind::tool_settled:
    case Kind::tool_probe:
    case Kind::tool_approval:
    case Kind::tool_delivered:
    case Kind::tool_guarded:
    case Kind::tool_waiting:
    case Kind::tool_unfit:
      if (named.empty()) break;
      return ApplyToCall(state, *call, event);
    case Kind::alert_acknowledged:
      Acknowledge(state, event);
      return {};
    case Kind::lease_began:
      return BeginLease(state, event);
    case Kind::lease_ended:
      if (!state.holds(event->epoch())) return Fail(Code::kFenced, "that lease is not open");
      EndLease(state, event, event->lease_end());
      return {};
    case Kind::signal_sent:
      return KeepSignal(state, event);
    case Kind::cancel_requested:
    case Kind::cancel_raised:
      return TrackCancel(state, event);
    case Kind::stream_text:
    case Kind::stream_closed:
      TrackStreams(state, event);
      return {};
    case Kind::run_spawned:
      Configure(state, event);
      return BeginChild(state, event);
    case Kind::run_forked:
      Configure(state, event);
      return BeginFork(state, event);
    case Kind::run_rewound:
      return Rewind(state, event, past);
    case Kind::checkpoint:
      FinishRewind(state, event);
      Evaluate(state, event);
      return {};
    case Kind::fact_recorded:
      return RecordFact(state, event);
    case Kind::task_added:
    case Kind::task_closed:
      CountTask(state, event);
      return {};
    case Kind::trigger_set:
    case Kind::trigger_fired:
    case Kind::trigger_removed:
      TrackTrigger(state, event);
      return {};
  }
  return Fail(Code::kCorrupt, "this version cannot read a '{}' like this one", event.type());
}

}  // namespace

Result<std::vector<Call>> Apply(State& state, const Event& event, const Past& past) {
  ONCELOG_ASSERT(event->seq() == state.version + 1);
  if (state.erased && state.version > 0) return Erased(event.run());
  state.erased = false;
  if (state.has_ended() && !FollowsTheEnd(event->kind())) {
    return Fail(Code::kRunEnded, "the run has ended as {}; only results and settlements may follow",
                EnumNameOutcome(state.ended));
  }
  const bool had_lease = state.lease.has_value();
  if (auto applied = Dispatch(state, event, past); !applied) return Fail(applied);
  if (event->imported() && event.decided()["masked"]) state.signed_from = event->seq();
  ReviewUnstarted(state, event);

  state.version = event->seq();
  state.hash = event.hash();
  state.at = event->at();
  state.time = event.time();
  if (state.version == 1) state.first_hash = state.hash;

  std::vector<Call> now_closed;
  const auto is_closed = [](const Call& call) { return !IsOpen(call.state); };
  for (Call& call : state.calls) {
    if (is_closed(call)) now_closed.push_back(std::move(call));  // Which leaves it its state.
  }
  if (!now_closed.empty()) std::erase_if(state.calls, is_closed);
  TrackWork(state, event, had_lease);
  return now_closed;
}

}  // namespace oncelog::projector
