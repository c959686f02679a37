#include "projector/apply.h"

#include "base/limits.h"
#include "projector/turns.h"

namespace oncelog::projector {
namespace {

using fb::Kind;

bool FollowsTheEnd(Kind kind) {
  return kind == Kind::tool_result || kind == Kind::tool_settled || kind == Kind::tool_probe ||
         kind == Kind::alert_acknowledged || kind == Kind::run_erased || kind == Kind::x;
}

void Configure(State& state, const Event& event) {
  if (event->sets_env()) state.env = event->seq();
  if (event->sets_labels()) state.labels = Shared(ToLabels(event->labels()));
  if (event->drop_opaque()) state.signed_from = event->seq();
  if (!event->sets_agent()) return;
  state.agent = event->seq();
  state.policies = Shared(ToPolicies(event->policies()));
  if (state.prompt_digest != event->prompt_digest()) state.signed_from = event->seq();
  state.prompt_digest = event->prompt_digest();
}

void EndLease(State& state, const Event& event, fb::LeaseEnd reason) {
  state.lease.reset();
  state.lease_end = reason;
  for (Call& call : state.calls) FallIntoDoubt(call, event->at());
  if (state.turn.open()) CloseTurn(state, fb::Stop::error);
}

Result<void> BeginLease(State& state, const Event& event) {
  if (state.lease || event->epoch() <= state.epoch) {
    return Fail(Code::kInvalid, "a lease must begin after the last has ended, with a higher epoch");
  }
  if (state.turn.open()) CloseTurn(state, fb::Stop::error);
  state.epoch = event->epoch();
  state.lease = Lease{std::string(Text(event->worker())), event->ttl_ms()};
  return {};
}

Result<void> EndRun(State& state, const Event& event) {
  if (event->outcome() == fb::Outcome::completed && !state.calls.empty()) {
    return Fail(Code::kCallsOpen,
                "call '{}' is {}; finish or settle it, or end the run as failed or cancelled",
                state.calls.front().id, EnumNameCallState(state.calls.front().state));
  }
  EndLease(state, event, state.lease ? fb::LeaseEnd::released : state.lease_end);
  state.ended = event->outcome();
  for (Call& call : state.calls) {
    if (call.state != CallState::intended) continue;
    call.state = CallState::cancelled;
    ShowOutcome(state, call, CallState::intended, event->seq());
  }
  return {};
}

Result<void> Restore(State& state, const Event& event) {
  if (event->floor() <= HighestNumber(state)) {
    return Fail(Code::kInvalid, "data.floor must be above every epoch and attempt so far");
  }
  EndLease(state, event, state.lease ? fb::LeaseEnd::expired : state.lease_end);
  state.epoch = event->floor();
  for (Call& call : state.calls) AssumeLostAttempts(call, event);
  return {};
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
  call.intended_at = event->at();
  call.repeat = event->repeat();
  call.key_ttl_ms = event->key_ttl_ms();
  call.max_attempts = event->max_attempts();
  ShowIntent(state, call);
  return {};
}

void Acknowledge(State& state, const Event& event) {
  const std::string_view named = Text(event->call());
  const auto meant = [&](std::string_view call) { return named.empty() || named == call; };
  if (event->alert() == fb::AlertKind::overdue) {
    for (Call& call : state.calls) call.overdue_acknowledged |= meant(call.id);
    return;
  }
  std::vector<Contradiction> left = *state.contradictions;
  std::erase_if(left, [&](const Contradiction& alert) { return meant(alert.call); });
  state.contradictions = Shared(std::move(left));
}

Result<void> Report(State& state, Call& call, const Event& event) {
  const Result<bool> contradiction = TakeResult(call, event);
  if (!contradiction) return Fail(contradiction);
  if (!*contradiction || event->imported()) return {};
  std::vector<Contradiction> alerts = *state.contradictions;
  if (std::ranges::count(alerts, call.id, &Contradiction::call) == 0) {
    alerts.push_back({call.id, event->at()});
  }
  state.contradictions = Shared(std::move(alerts));
  return {};
}

Result<void> ApplyToCall(State& state, Call& call, const Event& event) {
  const CallState before = call.state;
  Result<void> applied;
  if (event->kind() == Kind::tool_call) applied = StartAttempt(call, event);
  if (event->kind() == Kind::tool_result) applied = Report(state, call, event);
  if (event->kind() == Kind::tool_settled) applied = Settle(call, event);
  if (event->kind() == Kind::tool_probe) {
    call.last_probe = {event->attempt(), event->answer(), event->sealed()};
  }
  if (state.has_ended() && call.state == CallState::intended) call.state = CallState::cancelled;
  if (call.state != before && !IsOpen(call.state)) ShowOutcome(state, call, before, event->seq());
  return applied;
}

Result<void> Dispatch(State& state, const Event& event) {
  const std::string_view named = Text(event->call());
  const auto call = std::ranges::find(state.calls, named, &Call::id);
  if (!named.empty() && call == state.calls.end()) {
    return Fail(Code::kNoSuchCall, "there is no call '{}'; a call's name is its tool.intent's id",
                named);
  }
  switch (event->kind()) {
    case Kind::x:
      return {};
    case Kind::run_configured:
      Configure(state, event);
      return {};
    case Kind::run_ended:
      return EndRun(state, event);
    case Kind::run_restored:
      return Restore(state, event);
    case Kind::run_erased:
      state = State();
      state.erased = true;
      state.epoch = event->floor();
      return {};
    case Kind::user_message:
      state.parts.Push({.message = event->seq(), .event = event->seq(), .kind = PartKind::user});
      return {};
    case Kind::model_request:
      return OpenTurn(state, event);
    case Kind::model_output:
    case Kind::model_done:
      return ContinueTurn(state, event);
    case Kind::compaction:
      return Compact(state, event);
    case Kind::tool_intent:
      return Intend(state, event);
    case Kind::tool_call:
    case Kind::tool_result:
    case Kind::tool_settled:
    case Kind::tool_probe:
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
  }
  return Fail(Code::kCorrupt, "this version cannot read a '{}' like this one", event.type());
}

}  // namespace

Result<std::vector<Call>> Apply(State& state, const Event& event, std::optional<Call> closed) {
  ONCELOG_ASSERT(event->seq() == state.version + 1);
  if (state.erased && state.version > 0) return Erased(event.run());
  state.erased = false;
  if (state.has_ended() && !FollowsTheEnd(event->kind())) {
    return Fail(Code::kRunEnded, "the run has ended as {}; only results and settlements may follow",
                EnumNameOutcome(state.ended));
  }
  if (closed) state.calls.push_back(std::move(*closed));
  if (auto applied = Dispatch(state, event); !applied) return Fail(applied);

  state.version = event->seq();
  state.hash = event.hash();
  state.at = event->at();
  if (state.version == 1) state.first_hash = state.hash;

  std::vector<Call> now_closed;
  const auto is_closed = [](const Call& call) { return !IsOpen(call.state); };
  std::ranges::copy_if(state.calls, std::back_inserter(now_closed), is_closed);
  std::erase_if(state.calls, is_closed);
  return now_closed;
}

}  // namespace oncelog::projector
