#include "search/index.h"

#include "base/text.h"
#include "projector/apply.h"
#include "search/tallies.h"
#include "search/words.h"

namespace oncelog::search {
namespace {

// A crash loses the last batches at most, and the feed gives those again.
constexpr const char* kSchema = R"sql(
  PRAGMA locking_mode = EXCLUSIVE;
  PRAGMA journal_mode = WAL;
  PRAGMA synchronous = NORMAL;
  PRAGMA wal_autocheckpoint = 8192;
  PRAGMA journal_size_limit = 67108864;
  PRAGMA secure_delete = ON;
  PRAGMA cache_size = -16384;
  -- Row 1 has the index's version and its place in the feed, and row 2 the version of its prices.
  CREATE TABLE IF NOT EXISTS place (id INTEGER PRIMARY KEY, version TEXT, cursor TEXT);
  CREATE TABLE IF NOT EXISTS runs (
    id INTEGER PRIMARY KEY, name TEXT UNIQUE, life TEXT, at INT, title INT DEFAULT 0,
    task INT DEFAULT 0, began INT, outcome INT DEFAULT 0);
  CREATE INDEX IF NOT EXISTS runs_by_time ON runs (at);
  -- Types, tools, models and labels.
  CREATE TABLE IF NOT EXISTS names (id INTEGER PRIMARY KEY, text TEXT UNIQUE);
  CREATE TABLE IF NOT EXISTS labels (
    run INT, label INT, name_bytes INT, PRIMARY KEY (run, label)) WITHOUT ROWID;
  CREATE TABLE IF NOT EXISTS texts (
    id INTEGER PRIMARY KEY, run INT, seq INT, type INT, tool INT, at INT);
  CREATE INDEX IF NOT EXISTS texts_by_run ON texts (run);
)sql";

// A deleted row can linger in the slack of a page, but a dropped table is overwritten whole.
constexpr const char* kDropUnusedNames = R"sql(
  CREATE TABLE kept (id INTEGER PRIMARY KEY, text TEXT UNIQUE);
  INSERT INTO kept SELECT * FROM names WHERE id IN (
    SELECT type FROM texts UNION SELECT tool FROM texts UNION SELECT tool FROM tallies
    UNION SELECT model FROM tallies UNION SELECT label FROM labels);
  DROP TABLE names;
  ALTER TABLE kept RENAME TO names;
)sql";

std::string ShardSchema(std::int64_t shard) {
  return fmt::format(
      "CREATE VIRTUAL TABLE IF NOT EXISTS words_{} USING fts5(text, parts, content='', "
      "columnsize=0, "
      "tokenize=ascii)",
      shard);
}

// Leaves a search one place to look in the shard, and not several. Done again, it does nothing.
std::string ShardMerge(std::int64_t shard) {
  return fmt::format("INSERT INTO words_{0} (words_{0}) VALUES ('optimize')", shard);
}

}  // namespace

Index::Index(const log::Log& log, const std::string& file, std::function<void()> meanwhile)
    : log_(log), meanwhile_(std::move(meanwhile)), database_(file) {
  const std::string version =
      fmt::format("tables 5, rules {}, words {}", projector::kProjectorVersion, WordsVersion());
  database_.Execute(kSchema);
  CreateTallies(database_);
  database_.Run("INSERT OR IGNORE INTO place VALUES (1, ?, ''), (2, '', '')", {version});
  database_.Run("SELECT version, cursor FROM place WHERE id = 1", {},
                [&](const Database::Columns& row) {
                  cursor_ = row.Text(1);
                  const auto known = log_.CountAfter(cursor_);
                  status_ = StatusOf(known);
                  outdated_ = row.Text(0) != version || (!known && IsRefusal(known.error().code));
                  return false;
                });
  if (outdated_)
    status_ = Fail(Code::kCorrupt, "the search index is of another version, or another history");
}

bool Index::damaged() const {
  return outdated_ || (!database_.status() && database_.status().error().code == Code::kCorrupt);
}

void Index::UsePrices(const prices::Prices& prices) {
  if (database_.Number("SELECT version = ? FROM place WHERE id = 2", {prices.version()}) == 1)
    return;
  Begin();
  Reprice(database_, prices);
  database_.Run("UPDATE place SET version = ? WHERE id = 2", {prices.version()});
  database_.Run("COMMIT");
}

void Index::Add(const Event& event, std::int64_t position, const std::vector<formats::Row>& rows,
                std::string_view tool) {
  if (event.stripped() || IsServers(event.run())) return;
  if (event->kind() == fb::Kind::run_erased) return Forget(event.run());
  Touched& run = Touch(event, position);
  const std::optional<Millis> own = formats::OwnTime(event);
  // What the server adds, such as an expiry, is no sign of life.
  if (own && !IsServers(event.id())) run.at = own;
  if (!run.began) run.began = own;
  if (event->kind() == fb::Kind::run_ended) {
    database_.Run("UPDATE runs SET outcome = ? WHERE id = ?",
                  {static_cast<std::int64_t>(event->outcome()), run.id});
  }
  Count(run.id, event, rows);

  const std::string text = TextOf(event);
  if (text.empty()) return;
  if (event->kind() == fb::Kind::user_message) {
    const std::string author = event.data()["author"].String();
    if (run.title == 0 && author.empty()) run.title = Signed(event->seq());
    if (run.task == 0 && (author == "agent" || author.starts_with("agent:")))
      run.task = Signed(event->seq());
  }
  database_.Run("INSERT INTO texts VALUES (?, ?, ?, ?, ?, ?)",
                {position, run.id, Signed(event->seq()), NameOf(event.type()), NameOf(tool),
                 own.value_or(event->at())});
  for (; shards_ <= position / kShardEvents; ++shards_) {
    if (shards_ > 0) database_.Execute(ShardMerge(shards_ - 1));
    database_.Execute(ShardSchema(shards_));
  }
  AddWords(position, text);
}

Index::Touched& Index::Touch(const Event& event, std::int64_t position) {
  if (const auto known = runs_.find(event.run()); known != runs_.end()) return known->second;
  std::int64_t id = database_.Number("SELECT id FROM runs WHERE name = ?", {event.run()});
  if (id == 0) {
    id = database_.Number("INSERT INTO runs (id, name, life, at) VALUES (?, ?, ?, ?) RETURNING id",
                          {position, event.run(), ShortHex(event.hash()), event->at()});
  }
  return runs_[std::string(event.run())] = {id};
}

Database::Value Index::NameOf(std::string_view text) {
  if (text.empty()) return nullptr;
  if (const auto known = names_.find(text); known != names_.end()) return known->second;
  std::int64_t id = database_.Number("SELECT id FROM names WHERE text = ?", {text});
  if (id == 0) id = database_.Number("INSERT INTO names (text) VALUES (?) RETURNING id", {text});
  return names_[std::string(text)] = id;
}

void Index::SetLabels(std::int64_t run, const Event& event) {
  database_.Run("DELETE FROM labels WHERE run = ?", {run});
  for (const auto& [name, value] : projector::ToLabels(event->labels())) {
    database_.Run("INSERT OR IGNORE INTO labels VALUES (?, ?, ?)",
                  {run, NameOf(fmt::format("{}:{}", name, value)), Signed(name.size())});
  }
}

void Index::Count(std::int64_t run, const Event& event, const std::vector<formats::Row>& rows) {
  if (event->sets_labels()) SetLabels(run, event);
  const Namer name_of = [this](std::string_view text) { return NameOf(text); };
  for (const formats::Row& row : rows) Tally(database_, name_of, run, event, row);
}

void Index::AddWords(std::int64_t id, std::string_view text) {
  const Words words = WordsOf(text);
  database_.Run(
      fmt::format("INSERT INTO words_{} (rowid, text, parts) VALUES (?, ?, ?)", id / kShardEvents),
      {id, words.whole, words.parts});
}

void Index::Unlearn(const Event& redacted) {
  const std::int64_t run = database_.Number("SELECT id FROM runs WHERE name = ?", {redacted.run()});
  forgot_ = true;
  database_.Run(
      "SELECT DISTINCT id / ? FROM texts WHERE run = ? AND seq IN (SELECT json_extract(value, "
      "'$.seq') FROM "
      "json_each(?))",
      {kShardEvents, run, redacted.data()["events"].text()}, [&](const Database::Columns& row) {
        stale_shards_.insert(row.Integer(0));
        return true;
      });
  for (const char* table : {"tallies", "labels"})
    database_.Run(fmt::format("DELETE FROM {} WHERE run = ?", table), {run});
}

void Index::AddAgain(const Event& event, const std::vector<formats::Row>& rows) {
  const std::int64_t run = database_.Number("SELECT id FROM runs WHERE name = ?", {event.run()});
  if (run != 0) Count(run, event, rows);
}

bool Index::RebuildsFor(const Event& event) {
  return (event->kind() == fb::Kind::run_erased || event->kind() == fb::Kind::run_redacted) &&
         database_.Number("SELECT count(*) FROM runs WHERE name = ?", {event.run()}) > 0;
}

void Index::ForgetIfErased(const std::string& run) {
  const auto first = log_.Get(run, 1);
  const std::string life = first && *first ? ShortHex((*first)->hash()) : "";
  if (!first) status_ = Fail(first);
  if (database_.Number("SELECT life != ? FROM runs WHERE name = ?", {life, run}) != 0) Forget(run);
}

void Index::Forget(std::string_view run) {
  runs_.erase(std::string(run));
  const std::int64_t id = database_.Number("DELETE FROM runs WHERE name = ? RETURNING id", {run});
  if (id == 0) return;
  forgot_ = true;
  database_.Run("SELECT DISTINCT id / ? FROM texts WHERE run = ?", {kShardEvents, id},
                [&](const Database::Columns& row) {
                  stale_shards_.insert(row.Integer(0));
                  return true;
                });
  for (const char* table : {"texts", "tallies", "labels"})
    database_.Run(fmt::format("DELETE FROM {} WHERE run = ?", table), {id});
}

void Index::RebuildShard(std::int64_t shard) {
  database_.Execute(fmt::format("DROP TABLE words_{}; {}", shard, ShardSchema(shard)));
  const auto add = [&](const Database::Columns& row) {
    const auto event = log_.Get(row.Text(1), row.Integer(2));
    if (!event) status_ = Fail(event);
    // One that is gone is of a run whose erasure is yet to come here.
    if (event && *event) AddWords(row.Integer(0), TextOf(**event));
    meanwhile_();
    return status_.has_value();
  };
  database_.Run(
      "SELECT t.id, r.name, t.seq FROM texts t CROSS JOIN runs r ON r.id = t.run WHERE t.id >= ? "
      "AND t.id < ? ORDER BY t.id",
      {shard * kShardEvents, (shard + 1) * kShardEvents}, add);
  database_.Execute(ShardMerge(shard));
}

void Index::Commit(const std::string& cursor) {
  for (const auto& [name, run] : std::exchange(runs_, {})) {
    const auto time = [](std::optional<Millis> at) { return at ? Database::Value(*at) : nullptr; };
    database_.Run(
        "UPDATE runs SET at = coalesce(?, at), began = coalesce(began, ?), "
        "title = iif(title = 0, ?, title), task = iif(task = 0, ?, task) WHERE id = ?",
        {time(run.at), time(run.began), run.title, run.task, run.id});
  }
  for (const std::int64_t shard : std::exchange(stale_shards_, {})) RebuildShard(shard);
  if (forgot_) database_.Execute(kDropUnusedNames);
  names_.clear();
  database_.Run("UPDATE place SET cursor = ? WHERE id = 1", {cursor});
  if (status_) database_.Run("COMMIT");
  if (std::exchange(forgot_, false)) Scrub();
  cursor_ = cursor;
}

}  // namespace oncelog::search
