#include "service/features/retries/retries.h"

#include "base/random.h"
#include "projector/features/retries.h"
#include "service/engine/transaction.h"

namespace oncelog::service {
namespace {

Result<void> AdmitAttempt(const Transaction& transaction, const Call& call, Draft& draft) {
  if (call.retries.due_at > transaction.latest() && draft.event.epoch != 0) {
    return Fail(Code::kNotCallable, "call '{}' is {}: its retry is due at {}", call.id,
                EnumNameCallState(call.state), FormatTime(call.retries.due_at));
  }
  if (MemberOf(draft, "probe").is_true()) NoteDecided(draft, "probe", "true");
  return {};
}

// The jitter is drawn here, and stored, so that every replay has the same time.
Result<void> SetRetry(const Transaction& transaction, const Call& call, Draft& draft) {
  const fb::EventT& result = draft.event;
  if (result.outcome != fb::Outcome::unknown && result.outcome != fb::Outcome::not_done) return {};
  Fields data(json::Value(result.data), "data");
  projector::RetryWish wish = projector::ReadRetryWish(data);
  if (!data.status() || result.attempt != call.attempt() || result.epoch == 0) return data.status();

  const bool helps = call.repeat == fb::Repeat::keyed || wish.after_ms ||
                     call.retries.worker_probe || transaction.around().tools[call.tool].has_probe();
  if (wish.if_it_helps && !helps) wish.policy.reset();
  const Millis after_ms = wish.after_ms.value_or(0);
  std::optional<Millis> due = transaction.now() + after_ms;
  if (const auto& policy = wish.policy) {
    due = RetryTime(call, result.outcome, *policy, after_ms, transaction.now(),
                    LastNumber(AsText(Random())));
    NoteDecided(draft, "retry", due ? R"("set")" : R"("gave_up")");
  }
  if (due && *due > transaction.now()) NoteDecided(draft, "retry_at", std::to_string(*due));
  return {};
}

Result<void> DecideRetry(Transaction& transaction, Draft& draft) {
  const fb::Kind kind = draft.event.kind;
  if (kind != fb::Kind::tool_call && kind != fb::Kind::tool_result) return {};
  const Call* call = transaction.state().OpenCall(draft.event.call);
  if (call == nullptr) return {};
  return (kind == fb::Kind::tool_call ? AdmitAttempt : SetRetry)(transaction, *call, draft);
}

}  // namespace

const Feature& RetriesFeature() {
  static const Feature kFeature{.before = DecideRetry};
  return kFeature;
}

}  // namespace oncelog::service
