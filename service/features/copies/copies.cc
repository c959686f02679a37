#include "service/features/copies/copies.h"

#include "service/engine/transaction.h"

namespace oncelog::service {
namespace {

// For the digest of a token's prefix and a source's id: the life and the run that count it.
constexpr char kCountedBy = 'D';

// `meta` is JSON, or empty. A live call counts with its history only if it names its tool use.
bool MayBeCopy(fb::Kind kind, bool imported, std::string_view meta) {
  if (!imported)
    return kind == fb::Kind::tool_intent && !meta.empty() && json::Value(meta)["use_id"];
  return kind == fb::Kind::model_done || kind == fb::Kind::model_usage ||
         kind == fb::Kind::tool_intent;
}

std::string CountedByKey(std::string_view prefix, json::Value id) {
  return Key(kCountedBy, ShortHex(Hasher().Text(prefix).Text(id.String()).Finish()));
}

// An erased run's entries stay, and bind nobody.
Result<bool> IsAnothers(const History& history, const State& state,
                        const std::optional<std::string>& entry) {
  if (!entry) return false;
  const json::Object owner{json::Value(*entry)};
  if (owner["life"].is(state.life())) return false;
  const std::string run = owner["run"].String();
  const auto erasing = history.Entry(Key(index::kErasing, run));
  const auto first = erasing ? history.log().Get(run, 1) : Fail(erasing);
  if (!first) return Fail(first);
  const std::optional<Event>& event = *first;
  return !erasing->has_value() && event && owner["life"].is(ShortHex(event->hash()));
}

Result<void> NoteCopy(Transaction& transaction, Draft& draft) {
  if (!MayBeCopy(draft.event.kind, draft.event.imported, draft.event.meta)) return {};
  const json::Object meta{json::Value(draft.event.meta)};
  const std::string_view prefix = transaction.caller().prefix;
  bool counted = false;
  // A fork may hold a response without its tokens, which must then count where they are.
  for (const json::Value id :
       {meta[meta["usage_id"].is_string() ? "usage_id" : "source_id"], meta["use_id"]}) {
    if (!id.is_string()) continue;
    const std::string key = CountedByKey(prefix, id);
    const auto entry = transaction.history().Entry(key);
    const Result<bool> copy =
        entry ? IsAnothers(transaction.history(), transaction.state(), *entry) : Fail(entry);
    if (!copy) return Fail(copy);
    if (*copy) {
      NoteDecided(draft, "copy", "true");
      return {};
    }
    // Of two runs that race for the id, this has the later one decide again.
    transaction.staged().Swap(key, *entry, *entry);
    counted = true;
  }
  if (counted && !prefix.empty()) NoteDecided(draft, "counted_within", json::Quoted(prefix));
  return {};
}

Result<void> IndexCounted(const History& history, const State& state, const Event& event,
                          const std::vector<Call>& /*closed*/, Staged& staged) {
  if (!MayBeCopy(event->kind(), event->imported(), event.meta().text()) || event.decided()["copy"])
    return {};
  const json::Object meta(event.meta());
  const std::string own = json::ObjectOf("life", state.life(), "run", event.run());
  for (const json::Value id : {meta["source_id"], meta["usage_id"], meta["use_id"]}) {
    if (!id.is_string()) continue;
    const std::string key = CountedByKey(event.decided()["counted_within"].String(), id);
    const auto entry = history.Entry(key);
    const Result<bool> taken = entry ? IsAnothers(history, state, *entry) : Fail(entry);
    if (!taken) return Fail(taken);
    if (!*taken && *entry != own) staged.Swap(key, *entry, own);
  }
  return {};
}

}  // namespace

const Feature& CopiesFeature() {
  static const Feature kFeature{
      .tables = {{kCountedBy}},
      .before = NoteCopy,
      .index = IndexCounted,
  };
  return kFeature;
}

}  // namespace oncelog::service
