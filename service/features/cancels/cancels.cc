#include "service/features/cancels/cancels.h"

#include "projector/features/cancels.h"
#include "service/engine/transaction.h"

namespace oncelog::service {
namespace {

using fb::Kind;

// `at_once`: in the worker's own request for the step.
Result<void> StopCalls(Transaction& transaction, bool at_once) {
  std::vector<std::string> stopped;
  for (const Call& call : transaction.state().calls) {
    if (IsStoppedByCancel(transaction.state(), call, transaction.now())) {
      stopped.push_back(json::ObjectOf("call", call.id, "attempt", call.attempt(), "outcome",
                                       "cancelled", "reason", "the run was asked to cancel",
                                       "cancel_requested", true, "at_once",
                                       json::OnlyIf(at_once, true)));
    }
  }
  for (const std::string& data : stopped) {
    if (auto settled = transaction.AddOwn("settled", "tool.settled", data); !settled)
      return settled;
  }
  return {};
}

Result<void> TellChildren(Transaction& parent, const Event& requested) {
  for (const Call& call : std::vector(parent.state().calls)) {
    if (call.child.empty()) continue;
    const Result<Transaction*> child = parent.Also(call.child);
    if (!child) return Fail(child);
    const State& state = (*child)->state();
    if (state.has_ended() || state.cancel->seq != 0 || state.family->parent.empty() ||
        state.family->ancestors.back() != parent.state().life())
      continue;
    const std::string data = json::ObjectOf("reason", requested.data()["reason"]);
    if (auto told = (*child)->AddOwn("cancel", "cancel.requested", data); !told) return told;
  }
  return {};
}

Result<void> CheckEnd(Transaction& transaction, Draft& draft) {
  const State& state = transaction.state();
  const fb::EventT& event = draft.event;
  if (state.cancel->seq == 0) return {};
  // The pool's handler knew of the cancel, and has returned without meeting a step.
  if (event.kind == Kind::lease_ended && MemberOf(draft, "returned") && !state.work.woken &&
      Next(state, transaction.now()) == "cancel")
    NoteDecided(draft, "cancels", "true");

  if (event.kind != Kind::run_ended || event.outcome != fb::Outcome::cancelled || event.epoch == 0)
    return {};
  for (const Call& call : state.calls) {
    if (projector::HasNotStarted(call.state) || call.rewound || call.gone_past) continue;
    return Fail(Code::kCallsOpen,
                "call '{}' is {}; a cancel ends the run only once that has an outcome", call.id,
                EnumNameCallState(call.state));
  }
  return {};
}

Result<void> FollowCancel(Transaction& transaction, const Event& event) {
  const State& state = transaction.state();
  if (state.cancel->seq == 0 || state.has_ended()) return {};
  const Kind kind = event->kind();
  if (kind == Kind::lease_ended && event.decided()["cancels"]) {
    const Result<Event> requested = transaction.history().Read(state.cancel->seq);
    if (!requested) return Fail(requested);
    return transaction.AddOwn(
        "cancelled", "run.ended",
        json::ObjectOf("outcome", "cancelled", "reason", requested->data()["reason"]));
  }
  if (event->seq() == state.cancel->seq) {
    const Result<void> told = TellChildren(transaction, event);
    return told ? StopCalls(transaction, false) : told;
  }
  // The rest of a record, or of a model's response, must be admitted first.
  const bool asked = kind == Kind::tool_waiting ||
                     (kind == Kind::tool_intent && event->epoch() != 0 && !state.turn.open());
  const bool taken_back = event->outcome() == fb::Outcome::not_done;
  // A tool that has ended may leave steps behind.
  const bool orphans =
      (kind == Kind::tool_result || kind == Kind::tool_settled) &&
      event->outcome() != fb::Outcome::cancelled && !state.turn.open() &&
      std::ranges::any_of(state.calls, [](const Call& call) { return call.guards.inner; });
  if (!asked && !taken_back && !orphans && kind != Kind::model_done) return {};
  return StopCalls(transaction, asked);
}

}  // namespace

const Feature& CancelsFeature() {
  static const Feature kFeature{
      .before = CheckEnd,
      .after = FollowCancel,
  };
  return kFeature;
}

}  // namespace oncelog::service
