#include "log/postgres/database.h"

#include <spdlog/spdlog.h>

#include "base/bytes.h"
#include "base/random.h"
#include "base/text.h"

namespace oncelog::log::postgres {

extern const char* const kSchema;    // From schema.sql.
extern const char* const kRoutines;  // From routines.sql.

namespace {

// Of routines.sql. A store has its own as the comment on the table oncelog.store.
constexpr std::uint64_t kRevision = 3;
// NOTIFY would be quicker, but its commits all take one lock.
constexpr Millis kLookEveryMs = 25;
constexpr Millis kReconnectMs = 250;
constexpr Millis kLookPatienceMs = 10'000;
// After a longer gap between two looks, workers may have been unable to renew their leases.
constexpr Millis kOutOfTouchMs = 2'000;
constexpr std::size_t kIdleMax = 8;

// Every plan is a walk down one index, and is made while the tables may still be empty.
constexpr const char* kSession = R"sql(
  SELECT set_config('synchronous_commit', CASE current_setting('synchronous_commit')
                    WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false);
  SET default_transaction_isolation = 'read committed';
  SET search_path = pg_catalog; SET standard_conforming_strings = on;
  SET statement_timeout = 0; SET lock_timeout = '20s'; SET idle_session_timeout = 0;
  SET client_min_messages = warning; SET log_parameter_max_length_on_error = 0;
  SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
  SET plan_cache_mode = force_generic_plan; SET jit = off; SET max_parallel_workers_per_gather = 0;
  SET enable_seqscan = off; SET enable_bitmapscan = off;
  SET enable_hashjoin = off; SET enable_mergejoin = off;
)sql";

std::string BehindBar() {
  return fmt::format(
      "{}: the database may have gone back in time, since %s. `oncelog repair --postgres URL` "
      "makes "
      "it safe to go on",
      kBehind);
}

Result<void> RunRoutines(Connection& connection) {
  return connection.RunScript(
      fmt::format("{}; COMMENT ON TABLE oncelog.store IS '{}'", kRoutines, kRevision));
}

// A store of a later format is left to be refused by name.
Result<bool> IsOutOfDate(Connection& connection) {
  const auto store = connection.Run(
      "SELECT obj_description('oncelog.store'::text::regclass, 'pg_class') FROM oncelog.store "
      "WHERE format <= $1",
      {kFormatVersion});
  if (!store) return Fail(store);
  return store->size() == 1 && ParseCount(store->Bytes(0, 0)).value_or(0) < kRevision;
}

std::uint64_t NewWriter() { return LastNumber(AsText(Random())); }

Failure OthersHaveIt() {
  return Fail(Code::kInvalid,
              "a server has the store open, or is paused with it open; stop them all first");
}

// Waits a moment for the servers that are letting go. `lock` is one of PostgreSQL's functions.
Result<void> ShutOthersOut(Connection& connection, std::string_view lock) {
  const auto alone = connection.RunScript(
      fmt::format("SET LOCAL lock_timeout = '3s'; SELECT {}(1869505381, 2)", lock));
  return !alone && alone.error().code == Code::kUnavailable ? OthersHaveIt() : alone;
}

// In one transaction, and with no server of an earlier version running.
Result<void> Upgrade(Connection& connection) {
  Result<bool> due = IsOutOfDate(connection);
  if (!due.value_or(false)) return StatusOf(due);
  Result<void> done = connection.RunScript("BEGIN; SELECT pg_advisory_xact_lock(1869505381, 0)");
  if (done) done = StatusOf(due = IsOutOfDate(connection));
  if (done && *due) done = ShutOthersOut(connection, "pg_advisory_xact_lock");
  if (done && *due) done = RunRoutines(connection);
  if (done && *due)
    done = StatusOf(connection.Run("UPDATE oncelog.store SET format = $1", {kFormatVersion}));
  return done ? connection.RunScript("COMMIT") : Fail("upgrading the schema", done);
}

}  // namespace

Result<std::unique_ptr<Database>> Database::Open(PostgresOptions options) {
  std::unique_ptr<Database> database(new Database(std::move(options)));
  database->writer_ = NewWriter();
  if (auto attached = database->Attach(true); !attached) return Fail(attached);
  if (!database->options_.alone) database->thread_ = std::thread(&Database::Keep, database.get());
  return database;
}

Database::~Database() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  closed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

Result<Database::Link> Database::Connect() {
  std::unique_lock lock(mutex_);
  const auto wanted = [this, outages = outages_] {
    const std::lock_guard held(mutex_);
    return outages == outages_ && !closing_;
  };
  lock.unlock();
  Result<Link> link = Connection::Open(options_.url, wanted);
  const Result<void> set = link ? (*link)->RunScript(kSession) : Fail(link);
  return set ? std::move(link) : Fail(set);
}

Result<void> Database::MakeSchema(Connection& connection) const {
  constexpr const char* kThere =
      "SELECT count(n.oid), count(c.oid) FROM pg_namespace n LEFT JOIN pg_class c "
      "ON c.relnamespace = n.oid AND c.relname = 'store' WHERE n.nspname = 'oncelog'";
  Result<Rows> there = connection.Run(kThere);
  if (!there || there->Number(0, 1) > 0) return StatusOf(there);
  if (!options_.create) return Fail(Code::kInvalid, "the database holds no store");
  Result<void> done = connection.RunScript("BEGIN; SELECT pg_advisory_xact_lock(1869505381, 0)");
  if (done) done = StatusOf(there = connection.Run(kThere));
  if (done && there->Number(0, 0) == 0) done = connection.RunScript("CREATE SCHEMA oncelog");
  if (done && there->Number(0, 1) == 0) {
    done = connection.RunScript(kSchema);
    if (done) done = RunRoutines(connection);
    if (!done) return done;
    done =
        StatusOf(connection.Run("INSERT INTO oncelog.store VALUES ($1, $2, oncelog.identity(), "
                                "oncelog.timeline(), oncelog.guarded())",
                                {kFormatVersion, options_.lineage.value_or(Lineage()).ToText()}));
  }
  return done ? connection.RunScript("COMMIT") : done;
}

Result<std::string> Database::Admit(Connection& connection) {
  const auto store = connection.Run("SELECT format, lineage FROM oncelog.store");
  if (!store) return Fail(store);
  if (store->size() != 1) return Fail(Code::kInvalid, "the table oncelog.store must have one row");
  if (store->Number(0, 0) != kFormatVersion) {
    return Fail(Code::kInvalid,
                "it has format version {}, and this oncelog reads version {}; use a newer oncelog",
                store->Number(0, 0), kFormatVersion);
  }
  std::unique_lock lock(mutex_);
  const auto [known, seen, written] = std::tuple(lineage_.ToText(), seen_, written_);
  lock.unlock();
  Result<Rows> rows;
  for (const auto& [chunk, writer] : written) {
    if (rows)
      rows = connection.Run("SELECT oncelog.admit($1, $2, $3, $4, $5, $6, $7)",
                            {known, seen.first, seen.second, chunk, writer, kBarKey, BehindBar()});
  }
  if (rows) rows = connection.Run("SELECT value FROM oncelog.entries WHERE key = $1", {kBarKey});
  if (!rows) return Fail(rows);
  if (rows->size() > 0 && !options_.alone) return Barred(rows->Bytes(0, 0));
  return std::string(store->Bytes(0, 1));
}

Result<void> Database::Attach(bool first) {
  if (auto whole = Connection::CheckSessions(options_.url); !whole) return whole;
  Result<Link> link = Connect();
  if (!link) return Fail(link);
  keeper_ = std::move(*link);
  if (auto made = first ? MakeSchema(*keeper_) : Result<void>(); !made) return made;
  if (auto upgraded = Upgrade(*keeper_); !upgraded) return upgraded;
  Result<std::string> lineage = Admit(*keeper_);
  if (!lineage) return Fail(lineage);
  if (options_.alone) {
    if (auto taken = TakeAlone(); !taken) return taken;
    lineage = Admit(*keeper_);
    if (!lineage) return Fail(lineage);
  } else {
    const auto held = keeper_->Run("SELECT 1 WHERE pg_try_advisory_lock_shared(1869505381, 2)");
    if (!held) return Fail(held);
    if (held->size() == 0)
      return Fail(Code::kUnavailable, "the store is being repaired, migrated or reindexed");
    const auto built =
        first || !options_.needs.value
            ? held
            : keeper_->Run("SELECT 1 FROM oncelog.entries WHERE key = $1 AND value = $2",
                           {options_.needs.key, *options_.needs.value});
    if (!built) return Fail(built);
    if (built->size() == 0)
      return Fail(
          Code::kUnavailable,
          "the store was reindexed only in part, or by another version; restart this server");
  }
  {
    const std::lock_guard lock(mutex_);
    if (*lineage != lineage_.ToText()) written_.fill(seen_ = {});
    lineage_ = Lineage::FromText(*lineage);
    may_have_missed_ = !first;
    looked_at_ = 0;
  }
  heard_.reset();
  return Look();
}

Result<void> Database::TakeAlone() {
  Result<Rows> done = keeper_->Run("SELECT value FROM oncelog.entries WHERE key = $1", {kBarKey});
  if (done && options_.gone_back) {
    if (done->size() > 0 && done->Bytes(0, 0).starts_with(kArriving))
      return Barred(done->Bytes(0, 0));
    std::string bar = BehindBar();
    done = keeper_->Run("INSERT INTO oncelog.entries VALUES ($1, $2) ON CONFLICT DO NOTHING",
                        {kBarKey, bar.replace(bar.find("%s"), 2, "a repair was begun")});
  }
  if (done) {
    if (auto alone = ShutOthersOut(*keeper_, "pg_advisory_lock"); !alone) return alone;
  }
  if (done && options_.gone_back) {
    done = keeper_->Run("SELECT last_placed, lineage FROM oncelog.place(), oncelog.store");
    if (!done) return Fail(done);
    const Lineage next =
        Lineage::FromText(std::string(done->Bytes(0, 1))).GoneBackTo(done->Number(0, 0));
    done = keeper_->Run("UPDATE oncelog.store SET lineage = $1", {next.ToText()});
  }
  return StatusOf(done);
}

Result<void> Database::Look() {
  std::unique_lock lock(mutex_);
  const Position seen = seen_.first;
  const std::uint64_t look = ++looks_begun_;
  lock.unlock();
  const Millis asked = options_.clock->Steady();
  const auto now = keeper_->Run(R"sql(
    WITH noted AS (UPDATE oncelog.store SET guarded = oncelog.guarded() WHERE guarded <> oncelog.guarded())
    SELECT last_placed, mark, (extract(epoch FROM clock_timestamp()) * 1000)::bigint, lineage,
           oncelog.durable()::text, (SELECT value FROM oncelog.entries WHERE key = $1)
    FROM oncelog.place(), oncelog.store WHERE NOT oncelog.replaced(identity))sql",
                                {kBarKey}, kLookPatienceMs);
  if (!now) return Fail(now);
  if (now->size() != 1 || now->Number(0, 0) < seen)
    return Fail(Code::kUnavailable, "the store has been replaced");
  const Millis answered = options_.clock->Steady();
  options_.clock->Correct(static_cast<Millis>(now->Number(0, 2)), asked, answered);
  if (now->Bytes(0, 4) != "true")
    return Fail(Code::kUnavailable,
                "PostgreSQL runs with fsync = off, and could lose what it acknowledges");
  if (!now->IsNull(0, 5) && !options_.alone) return Barred(now->Bytes(0, 5));
  if (now->Bytes(0, 3) != lineage().ToText())
    return Fail(Code::kUnavailable, "the store has been repaired");
  const Position last = NoteSeen(*now);

  const auto& tell = options_.observer.elsewhere;
  if (tell && heard_.value_or(last) < last) {
    const auto news = keeper_->Run(R"sql(
      SELECT DISTINCT run, type FROM oncelog.feed f, LATERAL (
        SELECT run, type FROM oncelog.events WHERE chunk = f.chunk OFFSET 0) e
      WHERE last > $1 AND last <= $2 AND writer <> $3)sql",
                                   {heard_.value_or(0), last, writer()});
    if (!news) return Fail(news);
    for (int row = 0; row < news->size(); ++row) tell(news->Bytes(row, 0), news->Bytes(row, 1));
  }
  heard_ = last;
  look_finished_ = look;
  lock.lock();
  if (answered - std::exchange(looked_at_, answered) > kOutOfTouchMs)
    reachable_since_ = options_.clock->Now();
  if (!std::exchange(health_, {})) spdlog::warn("the database is back, and requests are taken");
  const bool missed = std::exchange(may_have_missed_, false);
  lock.unlock();
  if (tell && missed) tell("", "");
  return {};
}

void Database::Detach(const Error& why) {
  keeper_ = nullptr;
  const std::lock_guard lock(mutex_);
  if (!closing_ && (health_ || health_.error().message != why.message))
    spdlog::error("requests are refused for now: {}", why.message);
  health_ = Fail(Code::kUnavailable, "{}", why.message);
  ++outages_;
  idle_.clear();
}

void Database::Keep() {
  for (;;) {
    {
      std::unique_lock lock(mutex_);
      const std::chrono::milliseconds pause(health_ ? kLookEveryMs : kReconnectMs);
      if (closed_.wait_for(lock, pause, [this] { return closing_; })) return;
    }
    const std::lock_guard keeping(keeping_);
    if (auto well = keeper_ ? Look() : Attach(false); !well) Detach(well.error());
  }
}

Result<void> Database::HearOthers() {
  if (auto well = Health(); !well || options_.alone) return well;
  const std::uint64_t earlier = looks_begun_;
  const std::lock_guard keeping(keeping_);
  // One that began after this call serves all who have waited for it.
  if (auto looked = keeper_ && look_finished_ <= earlier ? Look() : Result<void>(); !looked)
    Detach(looked.error());
  return Health();
}

Result<void> Database::Alone(const std::function<Result<void>()>& work) {
  const auto on_keeper = [this](const char* sql) {
    const std::lock_guard keeping(keeping_);
    return keeper_ ? keeper_->Run(sql) : Fail(Health());
  };
  const auto held = on_keeper("SELECT 1 WHERE pg_try_advisory_lock(1869505381, 2)");
  if (!held || held->size() == 0) return held ? OthersHaveIt() : Fail(held);
  Result<void> done = work();
  const auto freed = on_keeper("SELECT 1 WHERE pg_advisory_unlock(1869505381, 2)");
  if (done && (!freed || freed->size() == 0))
    done = Fail(Code::kUnavailable, "the database was lost meanwhile");
  return done;
}

Result<Rows> Database::Lend(const char* sql, Values values, Millis patience_ms) {
  std::unique_lock lock(mutex_);
  if (!health_) return Fail(health_);
  if (options_.alone) {
    // Only this connection holds the lock, so nothing may go on without it.
    lock.unlock();
    const std::lock_guard keeping(keeping_);
    return keeper_->Run(sql, values, patience_ms);
  }
  const std::uint64_t outages = outages_;
  Result<Link> link;
  if (!idle_.empty()) {
    link = std::move(idle_.back());
    idle_.pop_back();
  }
  lock.unlock();
  if (*link == nullptr) {
    link = Connect();
    const Result<std::string> found = link ? Admit(**link) : Fail(link);
    if (!found) return Fail(Code::kUnavailable, "{}", found.error().message);
    if (*found != lineage().ToText())
      return Fail(Code::kUnavailable, "the store has been repaired");
  }
  Result<Rows> rows = (*link)->Run(sql, values, patience_ms);
  lock.lock();
  // The others have most likely gone the same way.
  if ((*link)->broken()) idle_.clear();
  if (!(*link)->broken() && outages == outages_ && idle_.size() < kIdleMax)
    idle_.push_back(std::move(*link));
  return rows;
}

Result<Rows> Database::Query(const char* sql, Values values, Millis patience_ms) {
  Result<Rows> rows = Lend(sql, values, patience_ms);
  const auto lost = [&] {
    return !rows &&
           (rows.error().code == Code::kOutcomeUnknown || rows.error().code == Code::kHeadMoved);
  };
  if (lost()) rows = Lend(sql, values, patience_ms);
  if (lost()) rows.error().code = Code::kUnavailable;
  return rows;
}

Result<Rows> Database::Write(const char* sql, Values values) {
  Result<Rows> rows = Lend(sql, values, Connection::kPatienceMs);
  if (rows || rows.error().code == Code::kHeadMoved) return rows;
  const std::lock_guard lock(mutex_);
  if (options_.alone) health_ = Fail(rows);
  if (rows.error().code != Code::kOutcomeUnknown) return rows;
  // If it did commit, or still does, this server hears of it as of another's.
  writer_ = NewWriter();
  may_have_missed_ = true;
  return Fail(Code::kOutcomeUnknown,
              "{}, so this request may or may not be stored; run no tool on it, and send it again",
              rows.error().message);
}

Result<Position> Database::Place() {
  const auto placed = Query("SELECT * FROM oncelog.place()");
  return placed ? Result<Position>(NoteSeen(*placed)) : Fail(placed);
}

Position Database::NoteSeen(const Rows& placed) {
  const std::lock_guard lock(mutex_);
  seen_ = std::max(seen_, {placed.Number(0, 0), placed.Number(0, 1)});
  return placed.Number(0, 0);
}

void Database::NoteWritten(std::size_t lane, std::uint64_t chunk, std::uint64_t writer) {
  const std::lock_guard lock(mutex_);
  written_.at(lane) = {chunk, writer};
}

std::uint64_t Database::writer() const {
  const std::lock_guard lock(mutex_);
  return writer_;
}

Result<void> Database::Health() const {
  const std::lock_guard lock(mutex_);
  return health_;
}

Millis Database::reachable_since() const {
  const std::lock_guard lock(mutex_);
  return options_.clock->Steady() - looked_at_ > kOutOfTouchMs ? options_.clock->Now()
                                                               : reachable_since_;
}

Lineage Database::lineage() const {
  const std::lock_guard lock(mutex_);
  return lineage_;
}

}  // namespace oncelog::log::postgres
