// The events that hold some words.
#include <fmt/format.h>

#include "search/index.h"
#include "search/queries.h"
#include "search/words.h"

namespace oncelog::search {
namespace {

struct Candidate {
  Place place;  // Its id, after its time if that is the order.
  std::string run;
  Seq seq = 0;
  Millis at = 0;
  std::string tool;
};

// The first `count` that the index has, from that place on.
std::vector<Candidate> FindCandidates(Database& database, const SearchQuery& query,
                                      const std::string& match, const Place& from,
                                      std::size_t count) {
  const bool by_time = query.order != SearchQuery::kAppended;
  const bool rising = query.order == SearchQuery::kEarliest;
  std::int64_t last = database.Number("SELECT max(id) FROM texts");
  Conditions where(query.filter);
  where.AddNamed("t.type", query.types);
  where.AddNamed("t.tool", query.tools);
  if (!from.empty() && by_time)
    where.Add(rising ? "(t.at, t.id) >= (?, ?)" : "(t.at, t.id) <= (?, ?)",
              {from.at(0), from.at(1)});
  if (!from.empty() && !by_time) last = std::min(last, from.at(0));
  where.Add("w.rowid <= ?", {last});
  where.values.insert(where.values.end(), {match, Signed(count)});
  const char* order = !by_time ? "w.rowid DESC" : rising ? "t.at, t.id" : "t.at DESC, t.id DESC";

  std::vector<Candidate> found;
  const auto add = [&](const Database::Columns& row) {
    found.push_back({by_time ? Place{row.Integer(3), row.Integer(0)} : Place{row.Integer(0)},
                     std::string(row.Text(1)), static_cast<Seq>(row.Integer(2)), row.Integer(3),
                     std::string(row.Text(4))});
    return true;
  };
  // Any shard may hold any time, since history is imported late.
  for (std::int64_t shard = last / kShardEvents;
       last > 0 && shard >= 0 && (by_time || found.size() < count); --shard) {
    database.Run(
        fmt::format("SELECT t.id, r.name, t.seq, t.at, (SELECT text FROM names WHERE id = t.tool) "
                    "FROM words_{0} w CROSS JOIN texts t ON t.id = w.rowid CROSS JOIN runs r ON "
                    "r.id = t.run "
                    "WHERE {1} AND w.words_{0} MATCH ? ORDER BY {2} LIMIT ?",
                    shard, where.sql, order),
        where.values, add);
  }
  std::ranges::sort(found, [&](const Candidate& one, const Candidate& other) {
    return rising ? one.place < other.place : other.place < one.place;
  });
  found.resize(std::min(found.size(), count));
  return found;
}

void WriteHit(json::Writer& out, const Candidate& hit, const Event& event,
              const std::string& snippet) {
  out.BeginObject().Field("run", event.run(), "seq", event->seq(), "type", event.type());
  out.Field("at", FormatTime(hit.at));
  if (!hit.tool.empty()) {
    out.Field("tool", hit.tool);
    out.Field("call", event->kind() == fb::Kind::tool_intent ? event.id() : Text(event->call()));
  }
  out.Field("snippet", snippet).EndObject();
}

}  // namespace

Result<void> WriteHits(json::Writer& out, Database& database, const log::Log& log,
                       const SearchQuery& query) {
  Result<Place> next = PlaceOf(query.cursor, query.order == SearchQuery::kAppended ? 1 : 2);
  if (!next) return Fail(next);
  const std::vector<Phrase> phrases = ParseQuery(query.text);
  std::size_t count = 0;
  std::size_t bytes_read = 0;
  const auto full = [&] { return count == query.limit || bytes_read > kPageReadBytesMax; };
  out.BeginArray("hits");
  // Some candidates are gone, or only look like a hit, so a page may take several rounds.
  bool more = !phrases.empty();
  for (std::size_t wanted = query.limit; more && !full(); wanted = kPageItemsMax) {
    const std::vector<Candidate> found =
        FindCandidates(database, query, MatchOf(phrases), *next, wanted + 1);
    std::size_t taken = 0;
    for (; taken < std::min(found.size(), wanted) && !full(); ++taken) {
      const auto stored = log.Get(found[taken].run, found[taken].seq);
      if (!stored) return Fail(stored);
      const std::optional<Event>& event = *stored;
      if (!event) continue;
      bytes_read += event->bytes().size();
      const std::string text = TextOf(*event);
      if (!Holds(text, phrases)) continue;
      WriteHit(out, found[taken], *event, Snippet(text, phrases));
      ++count;
    }
    more = taken < found.size();
    if (more) next = found[taken].place;
  }
  out.EndArray().Field("cursor", more ? std::optional(CursorOf(*next)) : std::nullopt);
  return database.status();
}

}  // namespace oncelog::search
