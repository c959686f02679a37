#include "projector/call.h"
#include <algorithm>

#include "base/limits.h"

namespace oncelog::projector {
namespace {

using fb::Basis;
using fb::Outcome;

// An attempt that never left counts toward neither the cap nor the key's time.
bool Counts(const Attempt& attempt) { return attempt.result != Outcome::not_done; }

void Close(Call& call, CallState state, const Event& by) {
  call.state = state;
  call.outcome = by->seq();
}

}  // namespace

bool IsOpen(CallState state) {
  return HasNotStarted(state) || state == CallState::running || state == CallState::maybe_done;
}

bool HasNotStarted(CallState state) {
  return state == CallState::intended || state == CallState::awaiting_approval;
}

bool HadEffect(const Call& call) {
  return !call.attempts.empty() && !HasNotStarted(call.state) && call.state != CallState::cancelled;
}

bool WasTried(const Call& call) { return std::ranges::any_of(call.attempts, Counts); }

bool WasPermitted(const Call& call) {
  return std::ranges::any_of(call.attempts, [](const Attempt& attempt) {
    return Counts(attempt) && attempt.basis != Basis::assumed;
  });
}

bool LacksKey(const Call& call) {
  return std::ranges::any_of(call.attempts, [](const Attempt& attempt) {
    return attempt.basis == Basis::recorded && Counts(attempt) && !attempt.disproved;
  });
}

bool AtCap(const Call& call) {
  const auto counts = [](const Attempt& attempt) { return Counts(attempt) && !attempt.retried; };
  return call.retries.gave_up ||
         std::cmp_greater_equal(std::ranges::count_if(call.attempts, counts), call.max_attempts);
}

Millis KeyExpiry(const Call& call) {
  const auto first = std::ranges::find_if(call.attempts, Counts);
  return call.key_ttl_ms == 0 || first == call.attempts.end() ? 0 : first->at + call.key_ttl_ms;
}

bool KeyExpired(const Call& call, Millis now) {
  const Millis expiry = KeyExpiry(call);
  // An attempt that is dated ahead has an age that nobody knows.
  return expiry != 0 && (now >= expiry || expiry - call.key_ttl_ms > now + kClockSkewMsMax);
}

std::optional<std::string_view> WhyNotCallable(const Call& call, Millis now) {
  if (IsOpen(call.state) && call.rewound) return "it was rewound; make a new call";
  if (IsOpen(call.state) && call.guards.needs_approval) return "a person must decide first";
  if (IsOpen(call.state) && call.wait.begun) return "it is a wait, which the server ends";
  if (call.state == CallState::intended) return std::nullopt;
  if (call.state == CallState::running) return "wait for its result";
  if (call.state != CallState::maybe_done) return "use what came of it, or make a new call";
  if (call.repeat == fb::Repeat::unsafe) return "a repeat is unsafe; recover the run or settle it";
  if (LacksKey(call)) return "it was recorded without a lease, so it carried no key; settle it";
  if (call.retries.gave_up) return "its retries have run out; settle it";
  if (AtCap(call)) return "it has used up max_attempts; settle it";
  if (call.repeat == fb::Repeat::keyed && KeyExpired(call, now)) {
    return "the tool may have forgotten its key; settle it";
  }
  return std::nullopt;
}

Result<void> StartAttempt(Call& call, const Event& tool_call) {
  // No policy refuses a record of what is already over.
  const Basis basis = tool_call.author() == Author::kOutsider ? Basis::recorded : Basis::permitted;
  const bool record = basis == Basis::recorded && HasNotStarted(call.state) && !call.wait.begun;
  if (const auto why = WhyNotCallable(call, tool_call.time()); why && !record) {
    return Fail(Code::kNotCallable, "call '{}' is {}: {}", call.id, EnumNameCallState(call.state),
                *why);
  }
  const bool in_doubt = call.state == CallState::maybe_done;
  call.attempts.push_back({.number = call.attempt() + 1,
                           .seq = tool_call->seq(),
                           .epoch = tool_call->epoch(),
                           .at = tool_call.time(),
                           .began_in_doubt = in_doubt,
                           .earlier_doubt_at = call.doubt_at,
                           .basis = basis});
  if (!in_doubt) {
    call.started_at = tool_call.time();
    call.overdue_acknowledged = false;
  }
  call.state = CallState::running;
  call.child = Text(tool_call->child());
  return {};
}

Result<bool> TakeResult(Call& call, const Event& tool_result) {
  if (!call.child.empty()) {
    return Fail(Code::kWrongState, "call '{}' is the run '{}', and only that run's end closes it",
                call.id, call.child);
  }
  const std::uint64_t number = tool_result->attempt();
  const auto made = std::ranges::find(call.attempts, number, &Attempt::number);
  if (made == call.attempts.end() || made->basis == Basis::assumed ||
      made->epoch != tool_result->epoch()) {
    return Fail(Code::kNotCalled,
                "attempt {} of call '{}' was not made under this epoch; anyone but its worker "
                "appends tool.settled",
                number, call.id);
  }
  Attempt& attempt = *made;
  if (attempt.results >= (attempt.result == Outcome::unknown ? 2 : 1)) {
    return Fail(Code::kAlreadyReported,
                "attempt {} of call '{}' already has its result; a resend must keep its id", number,
                call.id);
  }
  ++attempt.results;
  attempt.result = tool_result->outcome();

  if (attempt.result == Outcome::done) {
    const bool contradiction = attempt.disproved || call.state == CallState::failed;
    if (call.state != CallState::done) Close(call, CallState::done, tool_result);
    return contradiction;
  }
  const bool undecided = call.state == CallState::running || call.state == CallState::maybe_done;
  if (number != call.attempt() || !undecided) return false;
  if (attempt.result == Outcome::failed) {
    Close(call, CallState::failed, tool_result);
  } else if (attempt.result == Outcome::unknown) {
    FallIntoDoubt(call, tool_result.time());
  } else {
    call.state = attempt.began_in_doubt ? CallState::maybe_done : CallState::intended;
    call.doubt_at = attempt.earlier_doubt_at;
    ++call.guards.turned_away;
  }
  return false;
}

Result<void> Settle(Call& call, const Event& tool_settled) {
  const Outcome outcome = tool_settled->outcome();
  if (call.state == CallState::done && tool_settled.decided()["supplies"].is_true() &&
      tool_settled->attempt() == call.attempt()) {
    call.outcome = tool_settled->seq();
    return {};
  }
  const CallState needed =
      outcome == Outcome::cancelled ? CallState::intended : CallState::maybe_done;
  const bool fits = tool_settled.author() == Author::kServer ? IsOpen(call.state)
                    : outcome == Outcome::cancelled          ? HasNotStarted(call.state)
                                                             : call.state == needed;
  if (!fits) {
    return Fail(Code::kWrongState, "call '{}' is {}, and only one that is {} can be settled as {}",
                call.id, EnumNameCallState(call.state), EnumNameCallState(needed),
                EnumNameOutcome(outcome));
  }
  if (tool_settled->attempt() != call.attempt()) {
    return Fail(Code::kWrongState,
                "the latest attempt of call '{}' is {}, not {}; look at it again", call.id,
                call.attempt(), tool_settled->attempt());
  }
  switch (outcome) {
    case Outcome::not_done:
      call.state = CallState::intended;
      for (Attempt& attempt : call.attempts) attempt.disproved = true;
      break;
    case Outcome::done:
      Close(call, CallState::done, tool_settled);
      break;
    case Outcome::failed:
      Close(call, CallState::failed, tool_settled);
      break;
    case Outcome::cancelled:
      Close(call, CallState::cancelled, tool_settled);
      break;
    default:
      Close(call, CallState::abandoned, tool_settled);
  }
  return {};
}

void FallIntoDoubt(Call& call, Millis at) {
  if (call.state != CallState::running || !call.child.empty()) return;
  call.state = CallState::maybe_done;
  call.doubt_at = at;
}

void AssumeLostAttempts(Call& call, const Event& event, std::uint64_t floor, Millis since) {
  // A child has its own doubts, and a wait has no effect.
  if (!call.child.empty() || call.wait.begun) return;
  // One attempt stands for them all. Its number is above theirs, so a seal covers them; it is as
  // old as they could be; and it has no worker, so no result can take it back.
  call.attempts.push_back(
      {.number = floor, .seq = event->seq(), .at = since, .basis = Basis::assumed});
  if (HasNotStarted(call.state)) call.started_at = event.time();
  call.state = CallState::maybe_done;
  call.doubt_at = event.time();
}

}  // namespace oncelog::projector
