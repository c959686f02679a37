#include "service/feed/row_reader.h"

#include "base/text.h"

namespace oncelog::service {
namespace {

// `kept` is the cache's copy of `state`, if it has one.
Result<Derived> DeriveRows(const History& history, State state, const StateCache::Kept& kept,
                           const Event& event, const prices::Prices& prices, bool as_json) {
  const formats::Prior prior(state);
  const auto closed = history.Replay(state, event);
  const auto agent_before = [&](Seq seq) {
    Seq found = 0;
    const auto read = history.log().Read(history.run(), {0, seq, true, "run.configured"},
                                         [&](const Event& configured) {
                                           if (configured.data()["agent"])
                                             found = configured->seq();
                                           return found == 0;
                                         });
    if (!read) return Result<Seq>(Fail(read));
    if (state.started <= found || state.started > seq) return Result<Seq>(found);
    const Result<Event> started = history.Read(state.started);
    if (!started) return Result<Seq>(Fail(started));
    return Result<Seq>(started->data()["agent"] ? state.started : found);
  };
  const Viewpoint view = history.View(state, 0);
  auto rows = closed ? RowsOf(prior, event, *closed, {view, agent_before}, prices) : Fail(closed);
  if (!rows) return Fail(rows);
  Derived derived{std::move(*rows), std::string(Text(event->tool())), {}};
  const std::string_view named = Text(event->call());
  if (const Call* open = state.OpenCall(named)) derived.tool = open->tool;
  for (const Call& call : *closed) {
    if (call.id == named) derived.tool = call.tool;
  }
  for (const formats::Row& row : derived.rows) {
    if (as_json && row.is_public()) derived.json.push_back(RowJson(row, event, state));
  }
  StateCache::Kept next =
      state.has_ended() ? nullptr : std::make_shared<const State>(std::move(state));
  history.source().states->Keep(history.run(), std::move(next), kept);
  return derived;
}

}  // namespace

Result<Derived> ReadRows(Engine& engine, const Event& event, const prices::Prices& prices,
                         bool as_json) {
  if (event.stripped() || event->kind() == fb::Kind::run_erased || IsServers(event.run()))
    return Derived();
  const History history = engine.HistoryOf(std::string(event.run()));
  const Seq before = event->seq() - 1;
  if (const auto kept = engine.runs().Nearest(history.run(), before);
      kept && kept->version == before) {
    // It may be of an erased run with the same id, which the chain shows.
    if (auto derived = DeriveRows(history, *kept, kept, event, prices, as_json)) return derived;
  }
  if (!formats::BearsOnRows(event->kind())) return Derived();
  Result<State> state = before > 0 ? history.StateAt(before) : State();
  if (state && state->version != before)
    state = Fail(Code::kCorrupt, "event {} of run '{}' is missing", before, history.run());
  const auto kept = engine.runs().Nearest(history.run(), before);
  Result<Derived> derived =
      state ? DeriveRows(history, std::move(*state), kept, event, prices, as_json) : Fail(state);
  if (derived) return derived;
  const Result<Event> last = LastEvent(history.log(), history.run());
  if (!last) return last.error().code == Code::kErased ? Result<Derived>(Derived()) : Fail(last);
  const auto stored = history.log().Get(event.run(), event->seq());
  return stored && (!*stored || (*stored)->hash() != event.hash()) ? Derived() : derived;
}

}  // namespace oncelog::service
