#include "service/features/approvals/approvals.h"

#include "projector/features/approvals.h"
#include "service/runs/lists.h"
#include "service/runs/waiting.h"

namespace oncelog::service {
namespace {

// A provider's call to NAMESPACE.NAME must not pass an approval that was set for NAME.
projector::RepeatPolicy ApprovalFor(const Transaction& transaction, const Draft& intent) {
  const auto resolve = [&](const std::string& tool, const projector::RepeatPolicy& stated) {
    return ResolveApproval(transaction.state(), transaction.around().tools[tool].policy, tool,
                           stated);
  };
  const std::string& tool = intent.event.tool;
  const projector::RepeatPolicy own = resolve(tool, intent.stated);
  const std::size_t dot = tool.rfind('.');
  const bool namespaced = dot != std::string::npos && MemberOf(intent, "native");
  return namespaced && !own.approval ? resolve(tool.substr(dot + 1), own) : own;
}

// A decision must be about the input that its call now has, and about why it now waits.
Result<void> CheckDecision(const Call* call, const json::Object& data) {
  if (call == nullptr || call->state != CallState::awaiting_approval) return {};
  if (data["hold"] && data["hold"].Integer() != HoldOf(*call)) {
    return Fail(Code::kWrongState, "call '{}' is in its hold {} by now; look at why it waits",
                call->id, HoldOf(*call));
  }
  if (call->changed == 0 || data["key"] || data["decision"].is("refuse")) return {};
  return Fail(Code::kWrongState,
              "someone has changed the input of call '{}'; look at it, and name its key", call->id);
}

// Notes in an intent's header whether its call must wait.
Result<void> DecideApproval(Transaction& transaction, Draft& draft) {
  const fb::EventT& event = draft.event;
  if (event.kind == fb::Kind::tool_approval) {
    return CheckDecision(transaction.state().OpenCall(event.call),
                         json::Object(json::Value(event.data)));
  }
  const projector::RepeatPolicy policy =
      event.kind == fb::Kind::tool_intent ? ApprovalFor(transaction, draft) : draft.stated;
  if (policy.approval) NoteApproval(draft);
  if (policy.approval && policy.approval_ttl_ms > 0)
    NoteDecided(draft, "approval_ttl_ms", std::to_string(policy.approval_ttl_ms));
  return {};
}

// Makes a call wait that has not been tried, if `asked` wants approval and its intent did not.
Result<void> AttachApproval(Transaction& transaction, std::string_view call_id,
                            const Draft& asked) {
  const Call* call = asked.stated.approval ? transaction.state().OpenCall(call_id) : nullptr;
  if (call == nullptr || WasPermitted(*call)) return {};
  const std::string id = fmt::format("oncelog:held:{}", call->step);
  const Result<Event> intent = transaction.history().Read(call->intent);
  const auto held = intent ? transaction.history().Find(id) : Fail(intent);
  if (!held || held->has_value() || intent->decided()["approval"]) return StatusOf(held);
  return StatusOf(transaction.Add(
      id, "tool.guarded",
      json::ObjectOf("call", call->id, "tool", call->tool, "approval", true, "approval_ttl_ms",
                     json::Value(asked.event.data)["approval_ttl_ms"])));
}

Result<void> HoldTurnedAway(Transaction& transaction, Epoch /*epoch*/) {
  const auto is_due = [](const Call& call) {
    return call.guards.turned_away >= kTurnedAwayMax && !call.guards.needs_approval &&
           call.state != CallState::running;
  };
  for (;;) {
    const std::vector<Call>& calls = transaction.state().calls;
    const auto due = std::ranges::find_if(calls, is_due);
    if (due == calls.end() || transaction.state().has_ended()) return {};
    if (auto held = Hold(transaction, *due, "turned_away"); !held) return held;
  }
}

Result<void> ExpireApprovals(Transaction& transaction) {
  for (const Call& call : std::vector(transaction.state().calls)) {
    const Millis expires_at = call.guards.expires_at;
    if (call.state != CallState::awaiting_approval || expires_at == 0 ||
        expires_at > transaction.now())
      continue;
    const Result<Event> refused =
        transaction.Add(fmt::format("oncelog:expired:{}", call.step), "tool.approval",
                        json::ObjectOf("call", call.id, "decision", "refuse", "reason",
                                       "nobody approved it in time"));
    if (!refused) return Fail(refused);
  }
  return {};
}

index::Entries AwaitingEntries(std::string_view run, const State& state) {
  return WaitingEntries(kAwaiting, CallState::awaiting_approval, run, state);
}

Async<std::string> GetApprovals(Exchange& exchange) {
  return GetWaiting(exchange, kAwaiting, CallState::awaiting_approval);
}

// How much needs a person. It loads no run, so a page may ask often.
Result<std::string> Summary(const Exchange& exchange) {
  json::Writer out;
  out.BeginObject();
  std::string all;
  for (const auto& [name, table] : {std::pair("doubts", kInDoubt), {"approvals", kAwaiting}}) {
    const auto counts = CountWaiting(exchange.engine.log(), table, exchange.caller.prefix);
    if (!counts) return Fail(counts);
    out.BeginArray(name);
    for (const auto& [tool, count] : counts->by_tool)
      out.BeginObject().Field("tool", tool, "count", count).EndObject();
    out.EndArray();
    all += counts->places;
  }
  const auto alerts = AlertsFor(exchange);
  if (!alerts) return Fail(alerts);
  std::map<fb::AlertKind, std::uint64_t> by_kind;
  for (const recovery::Alert& alert : *alerts) {
    ++by_kind[alert.kind];
    all += Key(static_cast<char>(alert.kind), alert.run, alert.call, alert.since);
  }
  out.BeginArray("alerts");
  for (const auto& [kind, count] : by_kind)
    out.BeginObject().Field("kind", EnumNameAlertKind(kind), "count", count).EndObject();
  return out.EndArray().Field("mark", ShortHex(Sha256(all))).EndObject().Finish();
}

Async<std::string> GetSummary(Exchange& exchange) {
  return Answer(exchange, Engine::kRequests, [&exchange] { return Summary(exchange); });
}

}  // namespace

void NoteApproval(Draft& draft) {
  if (!json::Value(draft.event.decided)["approval"]) NoteDecided(draft, "approval", "true");
}

Result<void> Hold(Transaction& transaction, const Call& call, std::string_view why) {
  return transaction.AddOwn("guarded", "tool.guarded",
                            json::ObjectOf("call", call.id, "tool", call.tool, "held", why));
}

Result<std::uint64_t> CountAwaiting(const log::Reader& log) {
  const auto counts = CountWaiting(log, kAwaiting, "");
  if (!counts) return Fail(counts);
  std::uint64_t all = 0;
  for (const auto& [tool, count] : counts->by_tool) all += count;
  return all;
}

const Feature& ApprovalsFeature() {
  static const Feature kFeature{
      .routes = {{"GET",
                  "/v1/approvals",
                  {kRead | kApprove},
                  GetApprovals,
                  {"tool", "prefix", "older_than_ms", "cursor", "limit"}},
                 {"GET", "/v1/waiting", {kRead | kApprove}, GetSummary}},
      .tables = {{kAwaiting}},
      .before = DecideApproval,
      .after_batch = HoldTurnedAway,
      .asked = AttachApproval,
      .changes = index::Changes<AwaitingEntries, HasCallIn<CallState::awaiting_approval>>,
      .due_at = [](std::string_view, const State& state) { return FirstExpiry(state); },
      .do_due = ExpireApprovals,
  };
  return kFeature;
}

}  // namespace oncelog::service
