#include "projector/features/retries.h"

#include <algorithm>

namespace oncelog::projector {
namespace {

// Each asking costs a replay, so the pause grows with the doubt's age.
constexpr Millis kProbePauseMsMin = 500;
constexpr Millis kProbePauseMsMax = 3'600'000;
// A request needs time to arrive before the tool forgets its key.
constexpr Millis kKeyMarginMsMax = 60'000;

void TakeRetry(Call& call, const Event& tool_result) {
  fb::RetriesT& retries = call.retries;
  retries.error = tool_result->seq();
  const json::Object decided(tool_result.decided());
  retries.due_at = decided["retry_at"].Integer().value_or(0);
  if (decided["retry"].is("gave_up")) {
    retries.gave_up = true;
    call.guards.needs_approval |= call.state == CallState::intended;
  } else if (decided["retry"].is("set")) {
    if (retries.count++ == 0) retries.since = call.attempts.back().at;
    call.attempts.back().retried = true;
    call.guards.turned_away = 0;
  }
}

}  // namespace

RetryWish ReadRetryWish(Fields& result) {
  RetryWish wish;
  wish.after_ms = result.Duration("retry_after_ms", 0);
  const json::Value stated = result.Any("retry");
  if (!stated) return wish;
  RetryPolicy& policy = wish.policy.emplace();
  wish.if_it_helps = stated.is("auto");
  if (wish.if_it_helps) return wish;
  if (!stated.is_object()) result.Refuse("retry", R"(must be an object or "auto")");
  Fields fields(result, stated, "retry");
  fields.AllowOnly({"first_ms", "max_ms", "for_ms"});
  policy.first_ms = fields.Duration("first_ms").value_or(policy.first_ms);
  policy.max_ms = fields.Duration("max_ms").value_or(std::max(policy.max_ms, policy.first_ms));
  policy.for_ms = fields.Duration("for_ms").value_or(policy.for_ms);
  return wish;
}

std::optional<Millis> RetryTime(const Call& call, fb::Outcome outcome, const RetryPolicy& policy,
                                Millis after_ms, Millis now, std::uint64_t chance) {
  const fb::RetriesT& retries = call.retries;
  const Attempt& latest = call.attempts.back();
  Millis last = (retries.count == 0 ? latest.at : retries.since) + policy.for_ms;
  if (const Millis expiry = KeyExpiry(call);
      expiry != 0 && (outcome == fb::Outcome::unknown || latest.began_in_doubt))
    last = std::min(last, expiry - std::min(call.key_ttl_ms / 10, kKeyMarginMsMax));
  if (now + after_ms >= last || retries.count >= kRetriesMax) return std::nullopt;

  Millis pause = policy.first_ms;
  for (std::uint32_t i = 0; i < retries.count && pause < policy.max_ms; ++i) pause *= 2;
  pause = std::min(pause, policy.max_ms);
  pause -= static_cast<Millis>(chance % (pause / 2 + 1));
  return std::min(now + std::max(pause, after_ms), last);
}

void TrackRetries(Call& call, const Event& event) {
  using enum fb::Kind;
  fb::RetriesT& retries = call.retries;
  const fb::Kind kind = event->kind();
  const bool about_latest = event->attempt() == call.attempt();
  if (!IsOpen(call.state)) {
    retries = {};
  } else if (kind == tool_call) {
    retries.probe = retries.due_at = retries.quiet_at = 0;
    retries.worker_probe = event.decided()["probe"].is_true();
  } else if (kind == tool_result && about_latest) {
    TakeRetry(call, event);
  } else if (kind == tool_probe && about_latest) {
    const json::Object data(event.data());
    retries.probe = event->seq();
    retries.worker_probe |= data["worker_probe"].is_true();
    retries.quiet_at = data["quiet_at"].Integer().value_or(retries.quiet_at);
  } else if (kind == tool_approval || (kind == tool_settled && event.author() != Author::kServer)) {
    // A person has looked at it, so it may go at once, and a new row begins.
    retries.due_at = retries.since = retries.count = 0;
    retries.gave_up = false;
  }
}

bool AwaitsWorkersProbe(const Call& call) {
  return call.retries.worker_probe && call.state == CallState::maybe_done && !call.gone_past &&
         !LacksKey(call);
}

void ScheduleWorkersProbes(State& state, Millis now) {
  for (Call& call : state.calls) {
    if (!AwaitsWorkersProbe(call)) continue;
    fb::RetriesT& retries = call.retries;
    const bool cut_off = call.doubt_at == now && call.attempts.back().results == 0;
    const Millis age = now - std::max(call.doubt_at, retries.quiet_at);
    if (retries.quiet_at > now) {
      retries.probe_at = retries.quiet_at;
    } else {
      retries.probe_at =
          cut_off ? now : now + std::clamp(age / 2, kProbePauseMsMin, kProbePauseMsMax);
    }
  }
}

}  // namespace oncelog::projector
