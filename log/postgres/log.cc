#include "log/postgres/log.h"

#include "base/bytes.h"
#include "base/limits.h"
#include "log/chain.h"
#include "log/postgres/writer.h"

namespace oncelog::log {
namespace postgres {
namespace {

// Reads go by pages, and hold no connection while a visitor runs. A page ends past so many bytes.
constexpr std::uint64_t kFetchBytes = 4 * kMiB;
constexpr std::uint64_t kFetchRowsMax = 1024;
constexpr Millis kErasingMs = 600'000;

// Cuts off a query for (place, bytes) at kFetchBytes, which is $1. No body is read to measure it.
std::string Page(std::string_view query, std::string_view order = "place") {
  return fmt::format(
      "SELECT place, bytes FROM (SELECT *, sum(octet_length(bytes)) OVER (ORDER BY {1} ROWS "
      "UNBOUNDED "
      "PRECEDING) - octet_length(bytes) AS above FROM ({0}) page (place, bytes)) sized "
      "WHERE above < $1::bigint ORDER BY {1}",
      query, order);
}

std::string RangeQuery(bool typed, bool descending) {
  return Page(
      fmt::format("SELECT seq, body FROM oncelog.events WHERE {} = $3 AND NOT erased AND "
                  "seq > $4 AND seq < $5 ORDER BY seq {} LIMIT $2",
                  typed ? R"(run || '\x00'::bytea || type)" : "run", descending ? "DESC" : ""),
      descending ? "place DESC" : "place");
}

bool WasCut(const Rows& page) {
  std::uint64_t bytes = 0;
  for (int row = 0; row < page.size(); ++row) bytes += page.Bytes(row, 1).size();
  return bytes >= kFetchBytes;
}

// Most visitors stop early, so pages begin small.
template <class Fetch, class Visit>
Result<void> ForEachRow(std::uint64_t limit, Fetch fetch, Visit visit) {
  for (;; limit = std::min(8 * limit, kFetchRowsMax)) {
    const Result<Rows> page = fetch(limit);
    if (!page) return Fail(page);
    for (int row = 0; row < page->size(); ++row) {
      if (const Result<bool> more = visit(*page, row); !more.value_or(false)) return StatusOf(more);
    }
    if (std::cmp_less(page->size(), limit) && !WasCut(*page)) return {};
  }
}

std::uint64_t Bounded(std::uint64_t number) { return std::min<std::uint64_t>(number, INT64_MAX); }

// Above every key with that prefix, since no key holds so many bytes FF in a row.
std::string Above(std::string_view prefix) { return std::string(prefix).append(64, '\xFF'); }

// Nothing of the database is in memory.
class Unread final : public Reader {
  static Failure MustAsk() { return Fail(Code::kWouldBlock, "the database must be asked"); }
  Result<std::optional<Event>> Get(std::string_view, Seq) const override { return MustAsk(); }
  Result<std::optional<Seq>> Find(std::string_view, std::string_view) const override {
    return MustAsk();
  }
  Result<void> Read(std::string_view, const Range&,
                    const std::function<bool(const Event&)>&) const override {
    return MustAsk();
  }
  Result<std::optional<std::string>> GetEntry(std::string_view) const override { return MustAsk(); }
  Result<void> Scan(std::string_view, std::string_view, const EntryVisitor&) const override {
    return MustAsk();
  }
};

class PostgresLog final : public FeedLog, Shared {
 public:
  explicit PostgresLog(std::unique_ptr<Database> database) : database_(std::move(database)) {}

  void Append(std::shared_ptr<const Batch> batch, Done done) override {
    queue_.Add({std::move(batch), std::move(done)});
  }

  Result<std::optional<Event>> Get(std::string_view run, Seq seq) const override {
    const auto rows = database_->Query(
        "SELECT body FROM oncelog.events WHERE run = $1 AND seq = $2 AND NOT erased", {run, seq});
    if (!rows) return Fail(rows);
    if (rows->size() == 0) return std::nullopt;
    return Event::Load(std::string(rows->Bytes(0, 0)));
  }

  Result<std::optional<Seq>> Find(std::string_view run, std::string_view id) const override {
    const auto rows = database_->Query(
        R"(SELECT seq FROM oncelog.events WHERE run || '\x00'::bytea || id = $1 AND NOT erased)",
        {Joined(run, id)});
    if (!rows) return Fail(rows);
    return rows->size() > 0 ? std::optional(rows->Number(0, 0)) : std::nullopt;
  }

  Result<void> Read(std::string_view run, const Range& range,
                    const std::function<bool(const Event&)>& visit) const override {
    static const std::array kQueries = {RangeQuery(false, false), RangeQuery(false, true),
                                        RangeQuery(true, false), RangeQuery(true, true)};
    const bool typed = !range.type.empty();
    const std::string& query = kQueries.at((typed ? 2 : 0) + (range.descending ? 1 : 0));
    const std::string key = typed ? Joined(run, range.type) : std::string(run);
    Seq after = Bounded(range.after), before = Bounded(range.before);
    return ForEachRow(
        range.descending ? 1 : 128,
        [&](std::uint64_t limit) {
          return database_->Query(query.c_str(), {kFetchBytes, limit, key, after, before});
        },
        [&](const Rows& page, int row) {
          (range.descending ? before : after) = page.Number(row, 0);
          const Result<Event> event = Event::Load(std::string(page.Bytes(row, 1)));
          return event ? Result<bool>(visit(*event)) : Fail(event);
        });
  }

  Result<Position> LastPosition() const override { return database_->Place(); }

  Result<Position> ReadFeed(Position position, Position last, const Selection& only,
                            const PlacedVisitor& visit) const override {
    static const std::string kQuery = Page(R"sql(
      SELECT f.last - f.events + e.place, e.body FROM oncelog.feed f, LATERAL (
        SELECT place, body FROM oncelog.events
        WHERE chunk = f.chunk AND place > $2 - f.last + f.events AND place <= $3 - f.last + f.events
          AND (type = $4 OR $4 = ''::bytea) AND position($5::bytea IN run) = 1 OFFSET 0) e
      WHERE f.last > $2 AND f.last <= (SELECT min(last) FROM oncelog.feed WHERE last >= $3))sql");
    const bool dense = only.type.empty() && only.prefix.empty();
    for (std::uint64_t span = 128; position < last; span = std::min(8 * span, kFetchRowsMax)) {
      const Position end = std::min(position + span, last);
      const auto page =
          database_->Query(kQuery.c_str(), {kFetchBytes, position, end, only.type, only.prefix});
      if (!page) return Fail(page);
      for (int row = 0; row < page->size(); ++row) {
        if (dense && page->Number(row, 0) != position + 1) break;
        position = page->Number(row, 0);
        const Result<Event> event = Event::Load(std::string(page->Bytes(row, 1)));
        if (!event) return Fail(event);
        if (!visit(*event, position)) return position;
      }
      const bool cut = WasCut(*page);
      if (dense && position != (cut ? page->Number(page->size() - 1, 0) : end))
        return Fail(Code::kCorrupt, "the feed lacks its event {}", position + 1);
      if (!cut) position = end;
    }
    return position;
  }

  Result<Position> PositionOf(const Event& event) const override {
    for (int tries = 0; tries < 2; ++tries) {
      const auto rows = database_->Query(R"sql(
        SELECT (SELECT last - events FROM oncelog.feed WHERE chunk = e.chunk) + place
        FROM oncelog.events e WHERE run = $1 AND seq = $2 AND NOT erased)sql",
                                         {event.run(), event->seq()});
      if (!rows) return Fail(rows);
      if (rows->size() == 0) return Fail(Code::kErased, "the run was erased");
      if (!rows->IsNull(0, 0)) return rows->Number(0, 0);
      if (auto placed = database_->Place(); !placed) return placed;
    }
    return Fail(Code::kCorrupt, "event {} of run '{}' is not in the feed", event->seq(),
                event.run());
  }

  Result<std::optional<std::string>> GetEntry(std::string_view key) const override {
    const auto rows = database_->Query("SELECT value FROM oncelog.entries WHERE key = $1", {key});
    if (!rows) return Fail(rows);
    return rows->size() > 0 ? std::optional<std::string>(rows->Bytes(0, 0)) : std::nullopt;
  }

  Result<Reader::Values> GetEntries(const std::vector<std::string>& keys) const override {
    Array wanted = Array::OfBytes();
    for (const std::string& key : keys) wanted.Add(key);
    const auto rows = database_->Query(R"sql(
      SELECT (SELECT value FROM oncelog.entries WHERE key = n.key)
      FROM unnest($1::bytea[]) WITH ORDINALITY n (key, place) ORDER BY place)sql",
                                       {wanted});
    if (!rows) return Fail(rows);
    Reader::Values values(keys.size());
    for (int row = 0; row < rows->size(); ++row) {
      if (!rows->IsNull(row, 0)) values.at(row) = rows->Bytes(row, 0);
    }
    return values;
  }

  Result<void> Scan(std::string_view prefix, std::string_view from,
                    const EntryVisitor& visit) const override {
    static const std::string kQuery = Page(
        "SELECT key, value FROM oncelog.entries WHERE key >= $3 AND key < $4 ORDER BY key LIMIT "
        "$2");
    std::string next(std::max(prefix, from));
    return ForEachRow(
        8,
        [&](std::uint64_t limit) {
          return database_->Query(kQuery.c_str(), {kFetchBytes, limit, next, Above(prefix)});
        },
        [&](const Rows& page, int row) {
          next.assign(page.Bytes(row, 0)) += '\0';
          return visit(page.Bytes(row, 0), page.Bytes(row, 1));
        });
  }

  const Reader& reader(Wait wait) const override {
    if (wait == Wait::kNo) return unread_;
    return *this;
  }
  Lineage lineage() const override { return database_->lineage(); }
  Shared* shared() const override { return shared_; }
  Result<void> Health() const override { return database_->Health(); }

  Result<void> Erase(const std::string& run,
                     const std::vector<std::string>& entry_prefixes) override {
    const Result<Head> head = HeadOf(run);
    return head ? EraseAt(run, *head, entry_prefixes) : Fail(head);
  }

  // Its files are PostgreSQL's. docs/how-to/postgres.md says what stays in them, and until when.
  Result<void> Scrub(const std::vector<std::string>& /*runs*/,
                     const std::vector<std::string>& /*entry_prefixes*/) override {
    return {};
  }

  Result<BackupInfo> Backup(const std::filesystem::path& /*directory*/,
                            std::uint32_t /*keep*/) override {
    return Fail(Code::kInvalid,
                "this store is in PostgreSQL; back it up with pg_basebackup or pg_dump");
  }

 private:
  static std::string Joined(std::string_view run, std::string_view name) {
    return (std::string(run) += '\0').append(name);
  }

  Result<Head> HeadOf(std::string_view run) const override {
    const auto rows = database_->Query("SELECT head FROM oncelog.heads WHERE run = $1", {run});
    if (!rows) return Fail(rows);
    Head head;
    if (rows->size() == 0 || rows->Bytes(0, 0).size() != 8 + head.hash.size()) return head;
    head.version = LastNumber(rows->Bytes(0, 0).substr(0, 8));
    std::ranges::copy(rows->Bytes(0, 0).substr(8), head.hash.begin());
    return head;
  }

  // Each statement holds only while the head is still that one, so another server may do the same.
  Result<void> EraseAt(const std::string& run, const Head& head,
                       const std::vector<std::string>& entry_prefixes) override {
    Array seqs = Array::OfNumbers(), bodies = Array::OfBytes();
    Result<Rows> done;
    const auto strip = [&] {
      done = database_->Query(R"sql(
        UPDATE oncelog.events e SET body = kept.body FROM unnest($3::bigint[], $4::bytea[]) kept (seq, body)
        WHERE e.run = $1 AND e.seq = kept.seq AND NOT erased
          AND EXISTS (SELECT FROM oncelog.heads WHERE run = $1 AND head = $2))sql",
                              {run, HeadBytes(head), std::exchange(seqs, Array::OfNumbers()),
                               std::exchange(bodies, Array::OfBytes())});
      return done.has_value();
    };
    const auto read = Read(run, {.before = head.version}, [&](const Event& event) {
      seqs.Add(event->seq());
      bodies.Add(Stripped(event).bytes());
      return event->seq() % kFetchRowsMax != 0 || strip();
    });
    if (!read || !done || !strip()) return read ? Fail(done) : read;
    Array begins = Array::OfBytes(), ends = Array::OfBytes();
    for (const std::string& prefix : entry_prefixes) {
      begins.Add(prefix);
      ends.Add(Above(prefix));
    }
    return StatusOf(database_->Query(R"sql(
      WITH freed AS (UPDATE oncelog.heads SET head = '' WHERE run = $1 AND head = $2 RETURNING run),
      hidden AS (UPDATE oncelog.events SET erased = true WHERE run = (SELECT run FROM freed) AND NOT erased)
      DELETE FROM oncelog.entries WHERE EXISTS (SELECT FROM freed) AND key = ANY (ARRAY(
        SELECT key FROM unnest($3::bytea[], $4::bytea[]) r (low, high), LATERAL (
          SELECT key FROM oncelog.entries WHERE key >= low AND key < high OFFSET 0) own)))sql",
                                     {run, HeadBytes(head), begins, ends}, kErasingMs));
  }

  Result<void> HearOthers() override { return database_->HearOthers(); }
  Millis reachable_since() const override { return database_->reachable_since(); }
  Result<void> Alone(const std::function<Result<void>()>& work) override {
    return database_->Alone(work);
  }

  const std::unique_ptr<Database> database_;
  WriteQueue queue_{[this] { WriteGroups(*database_, queue_); }};
  const Unread unread_;
  Shared* const shared_ = this;
};

}  // namespace
}  // namespace postgres

Result<std::unique_ptr<Log>> OpenPostgresLog(PostgresOptions options) {
  const Result<std::string> place = DescribePostgres(options.url);
  if (!place) return Fail(place);
  auto database = postgres::Database::Open(std::move(options));
  if (!database) return Fail("cannot open the store in " + *place, database);
  return std::make_unique<postgres::PostgresLog>(std::move(*database));
}

}  // namespace oncelog::log
