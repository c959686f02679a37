#include "service/features/repeats/repeats.h"

#include "service/features/repeats/once.h"
#include "service/features/repeats/twins.h"

namespace oncelog::service {
namespace {

Result<void> CheckRepeat(Transaction& transaction, Draft& draft) {
  if (draft.event.kind == fb::Kind::tool_call) return CheckOnce(transaction, draft);
  if (auto decided = DecideTwin(transaction, draft); !decided) return decided;
  if (const std::string& prefix = transaction.caller().prefix;
      !draft.event.once.empty() && !prefix.empty())
    NoteDecided(draft, "within", json::Quoted(prefix));
  return {};
}

Result<void> AttachAskedOnce(Transaction& transaction, std::string_view call, const Draft& intent) {
  const fb::EventT& event = intent.event;
  return AttachOnce(transaction, call,
                    event.once.empty() ? json::Value() : json::Value(event.data)["once"]);
}

// A record's intents are not followed one by one, since the rest of the record must be admitted.
Result<void> ReviewRecord(Transaction& transaction, Epoch epoch) {
  return epoch == 0 ? ReviewOnce(transaction) : Result<void>();
}

Result<void> IndexRepeats(const History& history, const State& state, const Event& event,
                          const std::vector<Call>& closed, Staged& staged) {
  if (auto indexed = IndexActions(history, state, event, closed, staged); !indexed) return indexed;
  return IndexOnce(history, state, event, closed, staged);
}

bool UsesOnce(const State& state) { return state.uses_once; }

index::Entries OnceUserEntries(std::string_view run, const State& state) {
  index::Entries entries;
  for (const Call& call : state.calls) {
    if (!call.guards.once.empty()) entries[Key(kOnceUsers, call.guards.once, run)];
  }
  return entries;
}

}  // namespace

const Feature& RepeatsFeature() {
  static const Feature kFeature{
      .tables = {{kActions, Table::kDelete}, {kOnce}, {kOnceUsers}},
      .start = StartReviewing,
      .before = CheckRepeat,
      .after = FollowOnce,
      .after_batch = ReviewRecord,
      .asked = AttachAskedOnce,
      .index = IndexRepeats,
      .changes = index::Changes<OnceUserEntries, UsesOnce>,
      .look_outside = FindOwners,
      .erase = KeepStringsTaken,
  };
  return kFeature;
}

}  // namespace oncelog::service
