#pragma once

#include <rocksdb/db.h>

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "log/feed_cursor.h"
#include "log/log.h"

// How the log lies in RocksDB, for its reader and its writer. See docs/internals/storage.md.
namespace oncelog::log::rocks {

inline constexpr char kEntries = 'c';
inline constexpr char kEvents = 'e';  // By run and seq, so that a run's events compress together.
inline constexpr char kFeed = 'f';
inline constexpr char kIds = 'i';  // The value is the event's seq, and perhaps then its position.
inline constexpr char kMeta = 'm';
inline constexpr char kTypes = 't';   // The value is the event's position, or kAndLater.
inline constexpr char kErased = 'x';  // What erasure has kept of an event, by position.

inline std::string EntryKey(std::string_view key) { return std::string(1, kEntries).append(key); }

// A run's seqs are in blocks. In each, the first few events of a type have a key in kTypes. The
// next has one that stands for all the rest too, which a reader finds by going through the block.
inline constexpr Seq kBlockEvents = 128;
inline constexpr int kOwnTypeKeys = 3;
inline constexpr std::string_view kAndLater;
inline Seq BlockStart(Seq seq) { return seq - seq % kBlockEvents; }

// The feed is kept in chunks, each under the position of its last event. A whole group has one
// key, and a reader that wants one type loads no other events.
struct FeedItem {
  std::string_view run;
  std::string_view type;
  Seq seq = 0;
};
inline constexpr std::size_t kFeedChunkItemsMax = 256;
void AppendFeedItem(std::string& chunk, const Event& event);
// The items point into `chunk`.
Result<std::vector<FeedItem>> ParseFeedChunk(std::string_view chunk);

Failure ToFailure(const rocksdb::Status& status, std::string_view doing);

rocksdb::ReadOptions Reading(Wait wait = Wait::kYes);
Result<std::optional<std::string>> GetValue(rocksdb::DB& db, const std::string& key,
                                            Wait wait = Wait::kYes);
Result<std::optional<Event>> GetEvent(rocksdb::DB& db, std::string_view run, Seq seq,
                                      Wait wait = Wait::kYes);
// kCorrupt unless `bytes` are that event of that run.
Result<Event> LoadEvent(std::string bytes, std::string_view run, Seq seq);

Result<Position> GetPosition(rocksdb::DB& db, const Event& event);
// kCorrupt unless a read by type would find it.
Result<void> CheckFoundByType(rocksdb::DB& db, const Event& event);
Failure Missing(std::string_view run, Seq seq);
Failure FeedGap(Position after);

// Loads the events that the feed names. A run's follow each other on disk, and the step to the
// next costs far less than a look-up, so it keeps its place in the runs that come again.
class FeedLoader {
 public:
  // Both must outlive it.
  FeedLoader(rocksdb::DB& db, const std::atomic<bool>& has_erased)
      : db_(db), has_erased_(has_erased) {}
  Result<Event> Load(const FeedItem& item, Position position);

 private:
  Result<std::optional<std::string>> BytesOf(const FeedItem& item);

  rocksdb::DB& db_;
  const std::atomic<bool>& has_erased_;
  std::map<std::string, std::unique_ptr<rocksdb::Iterator>, std::less<>>
      places_;  // Null: seen once.
};

// A key's table and first part, which is a run for most. Empty if it is of none of those tables.
std::string_view LeadOf(std::string_view key, std::string_view tables);
// The tables whose leads are in the Bloom filters, so that a walk passes over files that lack them.
inline constexpr std::string_view kFilteredTables = "cet";

// The first key after all that begin with `prefix`.
std::string PastPrefix(std::string prefix);
// Visits the keys from `begin` up to, but not including, `end`, while `visit` returns true.
using Walker = std::function<Result<bool>(std::string_view key, std::string_view value)>;
Result<void> Walk(rocksdb::DB& db, const std::string& begin, const std::string& end, bool backwards,
                  const Walker& visit, Wait wait = Wait::kYes);

}  // namespace oncelog::log::rocks
