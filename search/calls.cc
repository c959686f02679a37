// The calls of all runs. The index holds no text, so each one's target is read from the log.
#include <fmt/format.h>

#include "search/queries.h"
#include "search/tallies.h"

namespace oncelog::search {
namespace {

Conditions ConditionsOf(const CallsQuery& query) {
  Conditions where(query.filter);
  where.Add("t.tool IS NOT NULL");
  where.AddNamed("t.tool", query.tools);
  if (!query.states.empty())
    where.Add(fmt::format("t.state IN ({})", fmt::join(query.states, ", ")));
  if (query.doubted) where.Add("t.doubts > 0");
  if (!query.kinds.empty()) where.Add(fmt::format("t.kind IN ({})", fmt::join(query.kinds, ", ")));
  if (query.min_duration_ms || query.max_duration_ms) {
    where.Add("t.duration BETWEEN ? AND ?", {Signed(query.min_duration_ms.value_or(0)),
                                             Signed(query.max_duration_ms.value_or(kIntegerMax))});
  }
  return where;
}

}  // namespace

Result<void> WriteCalls(json::Writer& out, Database& database, const log::Log& log,
                        const CallsQuery& query) {
  const Result<Place> from = PlaceOf(query.cursor, 3);
  if (!from) return Fail(from);
  const char* key = query.order == CallsQuery::kSlowest ? "t.duration" : "t.at";
  const bool rising = query.order == CallsQuery::kEarliest;
  const std::string_view source = "FROM tallies t JOIN runs r ON r.id = t.run";
  Conditions where = ConditionsOf(query);
  if (query.count)
    out.Field("total",
              database.Number(fmt::format("SELECT count(*) {} WHERE {}", source, where.sql),
                              where.values));
  if (!from->empty())
    where.Add(fmt::format("({}, t.run, t.seq) {} (?, ?, ?)", key, rising ? ">=" : "<="),
              {from->at(0), from->at(1), from->at(2)});

  enum Column : std::uint8_t { kKey, kRunId, kSeq, kRun, kChanged, kState, kAt, kDuration, kModel };
  std::size_t count = 0;
  std::size_t bytes_read = 0;
  std::optional<std::string> next;
  Result<void> status;
  const auto read = [&](const Database::Columns& row, Column seq) {
    const auto stored = log.Get(row.Text(kRun), row.Integer(seq));
    if (!stored) status = Fail(stored);
    std::optional<Event> event = stored.value_or(std::nullopt);
    if (event) bytes_read += event->bytes().size();
    return event && !event->stripped() ? event : std::nullopt;
  };
  const auto add = [&](const Database::Columns& row) {
    if (count == query.limit || bytes_read > kPageReadBytesMax || out.size() > kPageBytesMax) {
      next = CursorOf({row.Integer(kKey), row.Integer(kRunId), row.Integer(kSeq)});
      return false;
    }
    const std::optional<Event> intent = read(row, kSeq);
    const std::optional<Event> input = row.Integer(kChanged) != 0 ? read(row, kChanged) : intent;
    // One that is gone is of a run whose erasure is yet to come here.
    if (!intent || !input) return status.has_value();
    const std::string_view tool = Text((*intent)->tool());
    const formats::Deed deed = formats::DeedOf(tool, input->data()["input"]);
    if (deed.target.find(query.target) == std::string::npos) return true;
    ++count;
    out.BeginObject().Field("run", intent->run(), "call", intent->id(), "seq", (*intent)->seq());
    out.Field("tool", tool, "kind", formats::kDeedKinds.at(deed.kind));
    out.Field("target", deed.target.empty() ? std::nullopt : std::optional(deed.target));
    out.Field("state", EnumNameCallState(static_cast<fb::CallState>(row.Integer(kState))));
    out.Field("at", FormatTime(row.Integer(kAt)));
    const Millis duration = row.Integer(kDuration);
    out.Field("duration_ms", duration != kNoDuration ? std::optional(duration) : std::nullopt);
    out.Field("model", row.IsNull(kModel) ? std::nullopt : std::optional(row.Text(kModel)))
        .EndObject();
    return true;
  };
  out.BeginArray("calls");
  database.Run(
      fmt::format("SELECT {0}, t.run, t.seq, r.name, t.changed, t.state, t.at, t.duration, "
                  "(SELECT text FROM names WHERE id = t.model) {1} "
                  "WHERE {2} ORDER BY {0} {3}, t.run {3}, t.seq {3}",
                  key, source, where.sql, rising ? "ASC" : "DESC"),
      where.values, add);
  out.EndArray().Field("cursor", next);
  return status ? database.status() : status;
}

}  // namespace oncelog::search
