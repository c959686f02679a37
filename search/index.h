#pragma once

#include <map>
#include <set>
#include <string>

#include "formats/rows.h"
#include "log/log.h"
#include "search/database.h"

namespace oncelog::search {

// A text's id is its position, and so the same on every server. So many go in one table of words.
// FTS5 cannot be made to forget a word for certain, so an erasure builds anew the tables that the
// run is in.
inline constexpr std::int64_t kShardEvents = 100'000;

// Writes what the feed brings to the database, in batches. After a failure it is of no more use.
// It holds no text, only words and where they occur. For one thread at a time.
class Index {
 public:
  // `log` must outlive it. The status is kCorrupt for a file of another version.
  // In a long rebuilding of words it keeps calling `meanwhile`, which may read all other tables.
  Index(
      const log::Log& log, const std::string& file, std::function<void()> meanwhile = [] {});

  const Result<void>& status() const { return status_ ? database_.status() : status_; }
  // Whether the fault lies in the file, so that it must be built anew.
  bool damaged() const;
  Database& database() { return database_; }
  // How far it has read the feed.
  const std::string& cursor() const { return cursor_; }

  // Reprices the turns that have no price stored, if these are new. Outside a batch.
  void UsePrices(const prices::Prices& prices);

  void Begin() { database_.Run("BEGIN"); }
  void Add(const Event& event, std::int64_t position, const std::vector<formats::Row>& rows,
           std::string_view tool);
  // Whether adding it would have tables of words built anew, which takes seconds.
  bool RebuildsFor(const Event& event);
  // For a run.redacted: drops all that came from the old text of its run. Each of the run's earlier
  // events must then be given to AddAgain, in order.
  void Unlearn(const Event& redacted);
  void AddAgain(const Event& event, const std::vector<formats::Row>& rows);
  // Removes the run, unless it is a later one than an erasure has taken from the log.
  void ForgetIfErased(const std::string& run);
  void Commit(const std::string& cursor);
  // Sees to it that what has been removed is in none of the files.
  void Scrub() { database_.Run("PRAGMA wal_checkpoint(TRUNCATE)"); }

 private:
  struct Touched {
    std::int64_t id = 0;
    std::optional<Millis> at = {};
    std::optional<Millis> began = {};
    std::int64_t title = 0;  // The seqs of the first message from a person,
    std::int64_t task = 0;   // and from another agent.
  };

  Touched& Touch(const Event& event, std::int64_t position);
  Database::Value NameOf(std::string_view text);
  void SetLabels(std::int64_t run, const Event& event);
  void Count(std::int64_t run, const Event& event, const std::vector<formats::Row>& rows);
  void AddWords(std::int64_t id, std::string_view text);
  void Forget(std::string_view run);
  void RebuildShard(std::int64_t shard);

  const log::Log& log_;
  const std::function<void()> meanwhile_;
  Database database_;
  Result<void> status_;
  bool outdated_ = false;
  std::string cursor_;
  std::int64_t shards_ = 0;  // So many are known to be there.
  // Of the batch.
  std::map<std::string, Touched, std::less<>> runs_;
  std::map<std::string, std::int64_t, std::less<>> names_;
  std::set<std::int64_t> stale_shards_;
  bool forgot_ = false;
};

}  // namespace oncelog::search
