#include "projector/features/approvals.h"

#include "base/text.h"
#include "projector/features/repeats.h"
#include "projector/intent.h"
#include "projector/redaction.h"

namespace oncelog::projector {

void ReadApproval(Fields& data, Draft& draft) {
  draft.event.call = data.Id("call", Fields::kRequired);
  const bool change =
      data.Word("decision", Fields::kRequired, {"approve", "change", "refuse"}) == 1;
  data.String("reason");
  const json::Value input = data.all()["input"];
  if (change && input.missing()) data.Refuse("input", "is required with the decision change");
  // Otherwise a person could believe that they had changed it.
  if (!change && input) data.Refuse("input", "goes only with the decision change");
}

RepeatPolicy ResolveApproval(const State& state, const RepeatPolicy& configured,
                             const std::string& tool, const RepeatPolicy& stated) {
  const auto agents = state.policies->find(tool);
  RepeatPolicy all;
  for (const RepeatPolicy& one :
       {stated, configured, agents != state.policies->end() ? agents->second : RepeatPolicy()}) {
    all.approval |= one.approval;
    if (one.approval_ttl_ms > 0 &&
        (all.approval_ttl_ms == 0 || one.approval_ttl_ms < all.approval_ttl_ms)) {
      all.approval_ttl_ms = one.approval_ttl_ms;
    }
  }
  return all;
}

void TakeDecided(Call& call, const Event& event) {
  if (!event.decided()) return;
  const json::Object decided(event.decided());
  fb::GuardsT& guards = call.guards;
  guards.needs_approval = decided["approval"].is_true();
  if (const auto ttl_ms = decided["approval_ttl_ms"].Integer())
    guards.expires_at = event.time() + *ttl_ms;
  guards.twin = decided["twin"].String();
  guards.twin_run = decided["twin_run"].String();
}

void TakeHold(Call& call, const Event& tool_guarded) {
  if (tool_guarded.decided()["approval"]) TakeDecided(call, tool_guarded);
  const json::Value held = tool_guarded.data()["held"];
  call.guards.needs_approval |= held.is_string();
  call.guards.foreign_once |= held.is("foreign_once");
}

Result<void> Decide(const State& state, Call& call, const Event& tool_approval) {
  if (call.state != CallState::awaiting_approval) {
    return Fail(Code::kWrongState, "call '{}' is {}, and awaits no decision; the first one stands",
                call.id, EnumNameCallState(call.state));
  }
  const json::Object data(tool_approval.data());
  fb::GuardsT& guards = call.guards;
  if (data["decision"].is("refuse")) {
    call.state = CallState::cancelled;
    call.outcome = tool_approval->seq();
    return {};
  }
  if (guards.expires_at != 0 && tool_approval.time() >= guards.expires_at) {
    return Fail(Code::kWrongState, "the time to approve call '{}' ran out at {}", call.id,
                FormatTime(guards.expires_at));
  }
  call.state = CallState::intended;
  guards.needs_approval = guards.unfit = false;
  guards.expires_at = 0;
  guards.turned_away = 0;
  ++guards.approvals;
  ApproveTwins(state, call);
  if (!data["decision"].is("change")) return {};

  call.changed = tool_approval->seq();
  call.key = KeyOf(tool_approval.run(), state.first_hash, call.step, call.tool,
                   InputDigestOf(tool_approval));
  if (const auto action = InputActionOf(tool_approval, call.tool);
      std::exchange(guards.action, action) != action) {
    guards.twin = guards.twin_run = "";
    TakeDecided(call, tool_approval);
  }
  return {};
}

Millis FirstExpiry(const State& state) {
  Millis first = 0;
  for (const Call& call : state.calls) {
    const Millis at = call.state == CallState::awaiting_approval ? call.guards.expires_at : 0;
    if (at != 0 && (first == 0 || at < first)) first = at;
  }
  return first;
}

}  // namespace oncelog::projector
