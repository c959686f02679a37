#include "service/features/children/children.h"

#include <fmt/format.h>

#include "base/text.h"
#include "projector/features/children.h"
#include "projector/permit.h"
#include "service/features/budgets/budgets.h"
#include "service/features/repeats/once.h"
#include "service/runs/append.h"
#include "service/runs/views.h"

namespace oncelog::service {
namespace {

struct ChildRequest {
  Epoch epoch = 0;
  std::string message;  // The data of the child's user.message.
  std::string agent;
  std::string once;
};

// It begins as its parent's does, and so lies within the same tokens' prefixes.
std::string ChildName(std::string_view parent, const Call& call) {
  return fmt::format("{}~{:.16}", Truncated(parent, kIdBytesMax - 18), ShortHex(Sha256(call.key)));
}

struct Waiting {
  Transaction* parent = nullptr;  // Null if there is none, or it is gone.
  const Call* call = nullptr;     // Null unless it is still open, and all of its run is here.
};

Result<Waiting> WaitingParent(Transaction& child) {
  const fb::FamilyT& family = *child.state().family;
  if (family.parent.empty()) return Waiting();
  const Result<Transaction*> parent = child.Also(family.parent);
  if (!parent) return Fail(parent);
  const State& state = (*parent)->state();
  if (state.life() != family.ancestors.back()) return Waiting();
  const Result<bool> unfinished = (*parent)->history().AwaitsImport(state);
  if (!unfinished) return Fail(unfinished);
  const Call* call = *unfinished ? nullptr : state.OpenCall(family.call);
  return Waiting{*parent, call != nullptr && call->child == child.run() ? call : nullptr};
}

Result<void> GiveUpOn(Transaction& parent, const Call& call) {
  return parent.Settle(call, fb::Outcome::abandoned,
                       fmt::format("the run '{}' is gone", call.child));
}

// If the run is a child that has ended, closes its parent's call.
Result<void> ReportToParent(Transaction& child) {
  const State& state = child.state();
  if (!state.has_ended()) return {};
  const auto waiting = WaitingParent(child);
  if (!waiting || waiting->call == nullptr) return StatusOf(waiting);
  std::optional<Event> end;
  auto read = child.history().ReadAll("run.ended", 0, state.version, [&](const Event& event) {
    end = event;
    return false;
  });
  if (!read) return read;

  std::vector<std::string_view> doubts = DoubtsOf(state);
  doubts.resize(std::min(doubts.size(), kPageItemsDefault));
  std::string reason =
      fmt::format("the run '{}' ended as {}", child.run(), EnumNameOutcome(state.ended));
  if (!doubts.empty())
    reason +=
        fmt::format(", not knowing whether its call '{}' happened", fmt::join(doubts, "' or '"));
  const fb::Outcome otherwise = doubts.empty() ? fb::Outcome::failed : fb::Outcome::abandoned;
  return waiting->parent->Settle(
      *waiting->call, state.ended == fb::Outcome::completed ? fb::Outcome::done : otherwise, reason,
      end ? end->data() : json::Value(),
      json::Value(doubts.empty() ? "" : json::Writer().Add(doubts).Finish()));
}

// An import can bring a parent whose child is missing, or has ended unheard.
Result<void> HearFrom(Transaction& parent, const Call& call, bool cancel) {
  const Result<Transaction*> child = parent.Also(call.child);
  if (!child) return Fail(child);
  const State& state = (*child)->state();
  if (state.family->parent.empty() || state.family->ancestors.back() != parent.state().life())
    return GiveUpOn(parent, call);
  if (state.has_ended() || !cancel) return ReportToParent(**child);
  return (*child)->AddOwn("cancelled", "run.ended", json::ObjectOf("outcome", "cancelled"));
}

Result<ChildRequest> ParseChild(json::Value body) {
  Fields fields(body, "");
  fields.AllowOnly({"epoch", "content", "agent", "once"});
  ChildRequest request{
      Epoch(fields.Integer("epoch", Fields::kRequired, 1).value_or(0)),
      json::ObjectOf("content", projector::ReadContent(fields, "content", Fields::kRequired)),
      std::string(fields.Object("agent").text()), std::string(fields.String("once").text())};
  if (!fields.status()) return Fail(fields.status());
  return request;
}

// The child's id, whether it is made now or was before.
Result<std::string> Spawn(Transaction& parent, const std::string& call_id,
                          const ChildRequest& request) {
  if (!parent.state().holds(request.epoch)) return Fenced(parent.state(), request.epoch);
  const Result<Call> call = parent.history().NeedCall(parent.state(), call_id);
  if (!call) return Fail(call);
  if (!call->child.empty()) {
    if (auto heard =
            projector::IsOpen(call->state) ? HearFrom(parent, *call, false) : Result<void>();
        !heard)
      return Fail(heard);
    return call->child;
  }
  if (call->state == CallState::maybe_done) {
    return Fail(Code::kNotCallable,
                "call '{}' is maybe_done, and only one that is intended can be a child", call_id);
  }
  const std::string name = ChildName(parent.run(), *call);
  const Result<void> may = parent.caller().NeedRun(name);
  const Result<Transaction*> child = may ? parent.Also(name) : Fail(may);
  if (!child) return Fail(child);
  if ((*child)->state().version > 0 || (*child)->state().erased) {
    return Fail(Code::kIdConflict, "the child's id '{}' is another run's; make a new call", name);
  }
  const Result<Event> attempt =
      parent.Add(fmt::format("oncelog:child:{}", call->step), "tool.call",
                 json::ObjectOf("call", call_id, "child", name), request.epoch);
  if (!attempt) return Fail(attempt);

  const State& state = parent.state();
  json::Writer data;
  data.BeginObject()
      .Field("parent", parent.run())
      .Field("call", call_id)
      .Field("at", state.version)
      .BeginArray("ancestors");
  for (const std::string& life : state.family->ancestors) data.Add(life);
  WriteLabels(data.Add(state.life()).EndArray(), state);
  WritePayers(data, state, /*for_fork=*/false);
  if (auto written = WriteHandedDown(data, parent.history(), state, json::Value(request.agent));
      !written)
    return Fail(written);
  (*child)->ActFor(parent.caller());
  Result<Event> added = (*child)->Add("oncelog:spawned", "run.spawned", data.EndObject().Finish());
  if (added) added = (*child)->Add("oncelog:task", "user.message", request.message);
  if (!added) return Fail("the child", added);
  return name;
}

// Ends the children that still run, and so all descendants, in the same batch.
Result<void> CancelChildren(Transaction& parent) {
  for (const Call& call : std::vector(parent.state().calls)) {
    if (auto heard = call.child.empty() ? Result<void>() : HearFrom(parent, call, true); !heard)
      return heard;
  }
  return {};
}

Result<void> FollowEnd(Transaction& transaction, const Event& event) {
  if (event->kind() != fb::Kind::run_ended) return {};
  const Result<void> cancelled = CancelChildren(transaction);
  return cancelled ? ReportToParent(transaction) : cancelled;
}

// Before an erasure, so that no relative waits for the run.
Result<void> LeaveFamily(Transaction& transaction, std::string_view /*reason*/) {
  if (auto cancelled = CancelChildren(transaction); !cancelled) return cancelled;
  const auto waiting = WaitingParent(transaction);
  if (!waiting || waiting->call == nullptr) return StatusOf(waiting);
  return GiveUpOn(*waiting->parent, *waiting->call);
}

// Whether the run counts toward one above it that has not ended.
Result<bool> AncestorGoesOn(Transaction& child) {
  const auto waiting = WaitingParent(child);
  if (!waiting) return Fail(waiting);
  if (waiting->parent == nullptr) return false;
  return waiting->parent->state().has_ended() ? AncestorGoesOn(*waiting->parent) : true;
}

Result<void> WriteFamily(json::Writer& out, const History& history, const Viewpoint& view,
                         std::string_view /*prefix*/) {
  const Result<Descendants> family = DescendantsOf(history, view.state);
  if (!family) return Fail(family);
  WriteUsage(out, "usage_total", family->total.usage);
  out.BeginArray("children");
  for (const auto& [at, child] : family->children) {
    if (at <= view.state.version) out.Add(child);
  }
  out.EndArray();
  return {};
}

Async<std::string> PostChild(Exchange& exchange) {
  const std::string& call = exchange.name;
  const auto request = co_await Parse(exchange, ParseChild);
  if (!request) co_return Fail(request);
  // Apart, so that the call goes on waiting for the string's owner if it is refused below.
  const Writing attach = [&](Transaction& transaction, json::Writer&) {
    return transaction.state().holds(request->epoch)
               ? AttachOnce(transaction, call, json::Value(request->once))
               : Result<void>();
  };
  Result<std::string> attached;
  if (!request->once.empty())
    attached = co_await Write(exchange, request->epoch, Engine::kLight, attach);
  if (!attached) co_return attached;
  const Writing write = [&](Transaction& transaction, json::Writer& reply) -> Result<void> {
    const Result<std::string> child = Spawn(transaction, call, *request);
    if (!child) return WithCallView(transaction, call, child.error());
    reply.Field("child", *child);
    return {};
  };
  co_return co_await Write(exchange, request->epoch, Engine::kHeavy, write);
}

}  // namespace

Result<std::set<std::string>> AllDescendants(Transaction& transaction) {
  const State& state = transaction.state();
  std::set<std::string> runs;
  if (!state.family->has_children) return runs;
  const auto listed = RunsUnder(transaction.history().log(), Key(kShares, state.life()));
  if (!listed) return Fail(listed);
  runs.insert(listed->begin(), listed->end());
  // One that is being made is not yet in the index, but its call is open.
  for (const Call& call : state.calls) {
    if (call.child.empty()) continue;
    const Result<Transaction*> child = transaction.Also(call.child);
    if (!child) return Fail(child);
    if (!DescendsFrom((*child)->state(), state.life())) continue;
    auto below = AllDescendants(**child);
    if (!below) return below;
    runs.insert(call.child);
    runs.merge(*below);
  }
  runs.erase(transaction.run());
  return runs;
}

const Feature& ChildrenFeature() {
  static const Feature kFeature{
      .routes = {{"POST", "/v1/runs/{run}/calls/{call}/child", {kWrite}, PostChild}},
      .after = FollowEnd,
      .write_view = WriteFamily,
      .erase = LeaveFamily,
      .spares = AncestorGoesOn,
  };
  return kFeature;
}

}  // namespace oncelog::service
