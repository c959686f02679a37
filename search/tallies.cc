#include "search/tallies.h"

namespace oncelog::search {
namespace {

using formats::Row;

template <class Enum>
std::int64_t Numbered(Enum value) {
  return static_cast<std::int64_t>(value);
}

// Of a cost. A turn in pieces has the highest of theirs, so that no stored price is ever replaced.
enum class Basis : std::uint8_t { kNothing, kFloating, kStored };

Basis BasisOf(const Row& row) {
  if (row.floating) return Basis::kFloating;
  return row.charge.pricing > fb::Pricing::untold ? Basis::kStored : Basis::kNothing;
}

void TallyTurn(Database& database, const Namer& name_of, std::int64_t run, const Event& event,
               const Row& row) {
  const auto& [used, pricing] = row.charge;
  const std::int64_t seq = Signed(row.turn != 0 ? row.turn : event->seq());
  const Database::Value model = name_of(row.model);
  database.Run(
      "INSERT INTO tallies (run, seq, at, model, turns, input, output, cache_read, cache_write, "
      "cost_usd, pricing, basis) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO "
      "UPDATE SET "
      "model = excluded.model, input = input + excluded.input, output = output + excluded.output, "
      "cache_read = cache_read + excluded.cache_read, cache_write = cache_write + "
      "excluded.cache_write, "
      "cost_usd = cost_usd + excluded.cost_usd, pricing = max(pricing, excluded.pricing), "
      "basis = max(basis, excluded.basis)",
      {run, seq, formats::OwnTime(event).value_or(event->at()), model, Numbered(!row.continues),
       Signed(used.input), Signed(used.output), Signed(used.cache_read), Signed(used.cache_write),
       used.cost_usd, Numbered(pricing), Numbered(BasisOf(row))});
  // Its calls came before it was known which model had answered.
  if (row.turn != 0 && event.data()["model"])
    database.Run("UPDATE tallies SET model = ? WHERE run = ? AND seq > ? AND turn = ?3",
                 {model, run, seq});
}

}  // namespace

void CreateTallies(Database& database) {
  database.Execute(R"sql(
    -- One for each turn, under its request's seq; each model.usage; and each call, under its intent's.
    CREATE TABLE IF NOT EXISTS tallies (
      run INT, seq INT, at INT, model INT, turns INT, input INT, output INT, cache_read INT,
      cache_write INT, cost_usd REAL, pricing INT, basis INT,
      tool INT, turn INT, kind INT, state INT, changed INT, duration INT, doubts INT,
      PRIMARY KEY (run, seq)) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS calls_by_time ON tallies (at) WHERE tool IS NOT NULL;
    CREATE INDEX IF NOT EXISTS calls_by_duration ON tallies (duration) WHERE tool IS NOT NULL;
  )sql");
}

void Tally(Database& database, const Namer& name_of, std::int64_t run, const Event& event,
           const Row& row) {
  const projector::Call& call = row.call;
  const std::optional<Millis> own = formats::ExactTime(event);
  switch (row.table) {
    case Row::kRuns:
      return;
    case Row::kTurns:
      return TallyTurn(database, name_of, run, event, row);
    case Row::kIntents:
      return database.Run(
          "INSERT INTO tallies (run, seq, at, model, tool, turn, kind, state, changed, duration, "
          "doubts) "
          "VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0, ?, 0)",
          {run, Signed(call.intent), formats::OwnTime(event).value_or(event->at()),
           name_of(row.model), name_of(call.tool), Signed(call.turn), Numbered(row.deed.kind),
           Numbered(call.state), kNoDuration});
    case Row::kChanges:
      return database.Run("UPDATE tallies SET state = ?, changed = ? WHERE run = ? AND seq = ?",
                          {Numbered(call.state), Signed(call.changed), run, Signed(call.intent)});
    case Row::kCalls:
    case Row::kDoubts:
      const bool timed = row.table == Row::kCalls && row.timed && own && row.started_at;
      return database.Run(
          "UPDATE tallies SET state = ?, changed = ?, kind = ?, duration = ?, doubts = max(doubts, "
          "?) "
          "WHERE run = ? AND seq = ?",
          {Numbered(call.state), Signed(call.changed), Numbered(row.deed.kind),
           timed ? std::max<Millis>(own.value_or(0) - row.started_at.value_or(0), 0) : kNoDuration,
           Numbered(row.table == Row::kDoubts), run, Signed(call.intent)});
  }
}

void Reprice(Database& database, const prices::Prices& prices) {
  database.Run(
      "SELECT run, seq, at, (SELECT text FROM names WHERE id = model), input, output, cache_read, "
      "cache_write FROM tallies WHERE basis = ?",
      {Numbered(Basis::kFloating)}, [&](const Database::Columns& row) {
        prices::Use use;
        for (int unit = prices::kInput; unit <= prices::kCacheWrite; ++unit)
          use.counts.at(unit) = row.Integer(4 + unit);
        const std::optional<double> cost = prices.Cost(row.Text(3), use, row.Integer(2));
        database.Run(
            "UPDATE tallies SET cost_usd = ?, pricing = ? WHERE run = ? AND seq = ?",
            {cost.value_or(0), Numbered(cost ? fb::Pricing::estimated : fb::Pricing::unpriced),
             row.Integer(0), row.Integer(1)});
        return true;
      });
}

}  // namespace oncelog::search
