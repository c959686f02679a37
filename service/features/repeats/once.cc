#include "service/features/repeats/once.h"

#include "base/json_writer.h"
#include "projector/features/repeats.h"
#include "service/engine/timed/due.h"
#include "service/features/approvals/approvals.h"

namespace oncelog::service {
namespace {

// An entry is {"run", "life", "call"}, the prefix "within" if its token had one, "changed" if an
// approver did, and once the call is done the seq of its "result".
bool IsOwner(std::string_view entry, const State& state, const Call& call) {
  const json::Object owner{json::Value(entry)};
  return owner["call"].is(call.id) && owner["life"].is(state.life());
}

std::string ShownOwner(std::string_view entry, std::string_view prefix) {
  const json::Object owner{json::Value(entry)};
  return IsWithin(prefix, owner["run"].String())
             ? json::ObjectOf("run", owner["run"], "call", owner["call"])
             : "";
}

// Whether the owner's word, that the action is done or under way, may not cover this call. It is
// another tenant's, or it ran with another input than the string was made for.
bool IsForeign(std::string_view entry, std::string_view run, const Call& call) {
  const json::Object owner{json::Value(entry)};
  if (!owner["run"]) return false;
  return !IsWithin(call.guards.within, owner["run"].String()) ||
         !IsWithin(owner["within"].String(), run) || owner["changed"];
}

// Empty if the string is free, or the call's own, or if a person decides in its owner's place.
Result<std::string> OtherOwner(const History& history, const State& state, const Call& call) {
  const auto held = history.Entry(Key(kOnce, call.guards.once));
  if (!held) return Fail(held);
  const std::string entry = held->value_or("");
  const bool waived = call.guards.foreign_once && IsForeign(entry, history.run(), call);
  return waived || IsOwner(entry, state, call) ? "" : entry;
}

// When an owner changes, an item on this agenda has the string's other users reviewed.
std::string ReviewAgenda() { return Key(index::kDue, "once"); }

void AddReview(const State& state, const Call& call, Staged& staged) {
  // With the hash, so that doing one review never deletes a later one.
  const std::string name = fmt::format("{}:{}", call.guards.once, ShortHex(state.hash));
  staged.batch.entries.push_back({index::AgendaKey(ReviewAgenda(), 1, name), ""});
}

Result<void> NoteOwnership(const History& history, const State& state, const Call& call,
                           Staged& staged) {
  if (call.guards.once.empty()) return {};
  const std::string key = Key(kOnce, call.guards.once);
  const auto held = history.Entry(key);
  if (!held) return Fail(held);
  const std::string owner = held->value_or("");
  const bool own = IsOwner(owner, state, call);
  const bool done = call.state == CallState::done;
  std::optional<std::string> next = *held;
  // A late `done` is the truth, even if the string has passed to another meanwhile.
  if (HoldsOnce(call) && (owner.empty() || own || (done && !json::Value(owner)["result"]))) {
    next = json::ObjectOf("run", history.run(), "life", state.life(), "call", call.id, "within",
                          json::OnlyIf(!call.guards.within.empty(), call.guards.within), "changed",
                          json::OnlyIf(call.changed != 0, true), "result",
                          json::OnlyIf(done, call.outcome));
  } else if (own) {
    next.reset();
  }
  if (next == *held) return {};
  if (done || !next) AddReview(state, call, staged);
  staged.Swap(key, *held, std::move(next));
  return {};
}

// Nothing if the owner's run was erased.
Result<std::optional<Event>> OwnersResult(const Transaction& transaction,
                                          const json::Object& owner) {
  const bool here = owner["life"].is(transaction.state().life());
  const History history =
      here ? transaction.history() : transaction.history().Of(owner["run"].String());
  if (!here) {
    const auto erasing = history.Entry(Key(index::kErasing, history.run()));
    const auto first = erasing ? history.log().Get(history.run(), 1) : Fail(erasing);
    if (!first) return Fail(first);
    const std::optional<Event>& event = *first;
    if (erasing->has_value() || !event || !owner["life"].is(ShortHex(event->hash())))
      return std::nullopt;
  }
  Result<Event> result = history.Read(owner["result"].Integer().value_or(0));
  if (!result) return Fail(result);
  return std::move(*result);
}

Result<void> SettleIfOwnerIsDone(Transaction& transaction, const Call& call) {
  if (call.guards.once.empty() || call.state == CallState::running) return {};
  const std::string key = Key(kOnce, call.guards.once);
  const auto held = transaction.history().Entry(key);
  if (!held) return Fail(held);
  const std::string entry = held->value_or("");
  const json::Object owner{json::Value(entry)};
  if (!IsOwner(entry, transaction.state(), call) && IsForeign(entry, transaction.run(), call)) {
    const bool can_wait = !call.guards.foreign_once && !transaction.state().has_ended();
    return can_wait ? Hold(transaction, call, "foreign_once") : Result<void>();
  }
  if (!owner["result"]) {
    // Either this batch comes before the owner's result, whose review then finds it, or it is
    // redone.
    transaction.staged().Swap(key, *held, *held);
    return {};
  }
  const std::string run = owner["run"].String();
  const auto found = OwnersResult(transaction, owner);
  if (!found) return Fail(found);
  const std::optional<Event>& result = *found;
  return transaction.Settle(
      call, fb::Outcome::done,
      result ? fmt::format("call '{}' of run '{}' has done this once", owner["call"].String(), run)
             : "another call has done this once, and its result cannot be shown",
      result ? result->data() : json::Value());
}

}  // namespace

Result<void> IndexOnce(const History& history, const State& state, const Event& event,
                       const std::vector<Call>& closed, Staged& staged) {
  // Format 1 listed the strings in run.erased itself.
  if (event->kind() == fb::Kind::once_kept || event->kind() == fb::Kind::run_erased) {
    for (const json::Value owned : event.data()["once"].Items()) {
      const std::string key = Key(kOnce, owned["hash"].String());
      const auto held = history.Entry(key);
      if (!held) return Fail(held);
      if (*held != owned["owner"].text())
        staged.Swap(key, *held, std::string(owned["owner"].text()));
    }
  }
  if (!state.uses_once) return {};
  for (const std::vector<Call>* calls : {&closed, &state.calls}) {
    for (const Call& call : *calls) {
      const bool touched = calls == &closed || event->kind() == fb::Kind::run_restored ||
                           Text(event->call()) == call.id || call.intent == event->seq();
      if (auto noted = touched ? NoteOwnership(history, state, call, staged) : Result<void>();
          !noted)
        return noted;
    }
  }
  return {};
}

Result<void> AttachOnce(Transaction& transaction, std::string_view call_id, json::Value once) {
  const Call* call = transaction.state().OpenCall(call_id);
  if (call == nullptr) return {};
  if (!once || !call->guards.once.empty() || WasPermitted(*call))
    return SettleIfOwnerIsDone(transaction, *call);
  return StatusOf(
      transaction.Add(fmt::format("oncelog:guarded:{}", call->step), "tool.guarded",
                      json::ObjectOf("call", call->id, "tool", call->tool, "once", once)));
}

Result<void> CheckOnce(Transaction& transaction, const projector::Draft& draft) {
  const fb::EventT& event = draft.event;
  const State& state = transaction.state();
  if (!state.uses_once || event.epoch == 0) return {};
  if (auto settled = AttachOnce(transaction, event.call, {}); !settled) return settled;
  const auto found = transaction.history().FindCall(transaction.state(), event.call);
  if (!found) return Fail(found);
  const std::optional<Call>& call = *found;
  if (!call || call->guards.once.empty()) return {};
  // Refused here, where the batch is not yet taken back, so that the view holds the owner's result.
  if (call->state == CallState::done)
    return Fail(Code::kNotCallable, "call '{}' is done: use what came of it", call->id);
  const auto owner = MayCall(state, *call, transaction.now())
                         ? OtherOwner(transaction.history(), state, *call)
                         : "";
  if (!owner || owner->empty()) return StatusOf(owner);
  Failure taken =
      Fail(Code::kOnceTaken,
           "another call owns the once of '{}'; wait until that one is done or frees it", call->id);
  const std::string shown = ShownOwner(*owner, transaction.caller().prefix);
  if (!shown.empty()) taken.value().members.emplace_back("owner", shown);
  return taken;
}

Result<void> FollowOnce(Transaction& transaction, const Event& event) {
  const State& state = transaction.state();
  if (!state.uses_once) return {};
  const bool intent = event->kind() == fb::Kind::tool_intent;
  const Call* call = state.OpenCall(intent ? event.id() : Text(event->call()));
  // The rest of a record may follow in this batch, and must be admitted.
  if (call == nullptr || (intent && event->epoch() == 0)) return {};
  return SettleIfOwnerIsDone(transaction, *call);
}

Result<void> ReviewOnce(Transaction& transaction) {
  if (!transaction.state().uses_once) return {};
  const Result<bool> unfinished = transaction.history().AwaitsImport(transaction.state());
  if (unfinished != false) return StatusOf(unfinished);
  for (const Call& call : std::vector(transaction.state().calls)) {
    Result<void> status =
        NoteOwnership(transaction.history(), transaction.state(), call, transaction.staged());
    if (status) status = SettleIfOwnerIsDone(transaction, call);
    if (!status) return status;
  }
  return {};
}

Result<void> FindOwners(const History& history, const State& state, std::string_view prefix,
                        projector::Outside& outside) {
  for (const Call& call : state.calls) {
    if (call.guards.once.empty()) continue;
    const Result<std::string> owner = OtherOwner(history, state, call);
    if (!owner) return Fail(owner);
    if (!owner->empty()) outside.owners[call.step] = ShownOwner(*owner, prefix);
  }
  return {};
}

void StartReviewing(Engine& engine) {
  ServeAgenda(engine, ReviewAgenda(), [&engine](const std::vector<Agenda::Item>& items) {
    std::vector<Result<bool>> served;
    log::Batch done;
    for (const auto& [key, name] : items) {
      const auto users = RunsUnder(engine.log(), Key(kOnceUsers, name.substr(0, name.find(':'))));
      const Result<void> reviewed =
          users ? FirstFailure(engine.runs().Perform(*users, ReviewOnce, Runs::kSeeErased))
                : Fail(users);
      served.push_back(reviewed ? Result<bool>(true) : Fail(reviewed));
      if (reviewed) done.entries.push_back({key, std::nullopt});
    }
    if (auto deleted = log::AppendAndWait(engine.log(), std::move(done)); !deleted)
      served.assign(items.size(), Fail(deleted));
    return served;
  });
}

Result<void> KeepStringsTaken(Transaction& transaction, std::string_view /*reason*/) {
  constexpr std::size_t kStringsInEventMax = 2000;
  const State& state = transaction.state();
  std::vector<std::string> owned;
  for (Step step = 1; state.uses_once && step <= state.step; ++step) {
    const Result<Call> call = transaction.history().CallAtStep(state, step);
    if (!call) return Fail(call);
    if (!HoldsOnce(*call)) continue;
    const auto held = transaction.history().Entry(Key(kOnce, call->guards.once));
    if (!held) return Fail(held);
    if (const std::string owner = held->value_or(""); IsOwner(owner, state, *call))
      owned.push_back(json::ObjectOf("hash", call->guards.once, "owner", json::Value(owner)));
  }
  for (std::span rest(owned); !rest.empty();) {
    const std::span part = rest.first(std::min(rest.size(), kStringsInEventMax));
    rest = rest.subspan(part.size());
    json::Writer data;
    data.BeginObject().BeginArray("once");
    for (const std::string& one : part) data.Add(json::Value(one));
    const Result<Transaction*> keeper = transaction.Also("oncelog:taken:" + state.life());
    if (!keeper) return Fail(keeper);
    if (auto kept = (*keeper)->AddOwn("kept", "once.kept", data.EndArray().EndObject().Finish());
        !kept)
      return kept;
  }
  return {};
}

}  // namespace oncelog::service
