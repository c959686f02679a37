#pragma once

#include <rocksdb/db.h>
#include <rocksdb/wal_filter.h>

#include <atomic>
#include <memory>
#include <optional>
#include <shared_mutex>
#include <string>

#include "log/rocks/high_water.h"
#include "log/rocks/log.h"

namespace oncelog::log::rocks {

rocksdb::Options DatabaseOptions(const RocksOptions& wanted);

// What a scrub needs among those options.
std::shared_ptr<rocksdb::SstPartitionerFactory> NewCuts();

// Keeps other processes out of a directory while it lives.
using Ownership = std::shared_ptr<rocksdb::FileLock>;
Result<Ownership> Own(rocksdb::Env& env, const std::filesystem::path& directory);

// Nothing if the database has none yet. Refuses another format version by name.
Result<std::optional<Lineage>> ReadLineage(rocksdb::DB& db);

// One directory's database, known at opening to have lost nothing.
class Store {
 public:
  // A store that fails the checks is left as it was.
  static Result<std::unique_ptr<Store>> Open(const RocksOptions& options);
  // Has a stopped store refuse the cursors past its end, and returns how many events it has.
  static Result<Position> Rewind(const RocksOptions& options);
  // Whether it is a copy that passes those checks and its tables' checksums, and has no bar.
  static bool IsSoundCopy(const std::filesystem::path& directory);

  // Keeps the database from being reopened. A thread may hold several.
  struct Held {
    std::shared_lock<std::shared_timed_mutex> lock;
    rocksdb::DB& db;
  };
  Result<Held> Hold(Wait wait = Wait::kYes) const;

  rocksdb::Env& env() const { return *options_.env; }
  const std::filesystem::path& directory() const { return directory_; }
  const Lineage& lineage() const { return lineage_; }
  Position last_at_open() const { return last_at_open_; }
  // Only while nobody reads.
  Result<void> SetLineage(Lineage lineage);
  Result<void> Compact();

  // The rest is for the one thread that writes, which needs no hold.
  rocksdb::DB& db() { return *db_; }
  HighWater& high_water() { return *high_water_; }
  // After a failed write: opens the database again without that write, if the disk seems well.
  // Reads go on whether or not it succeeds.
  Result<void> Reopen();

  std::atomic<bool> has_erased = false;  // Until then the feed needs no second look-up.

 private:
  explicit Store(const RocksOptions& options);

  Result<std::unique_ptr<rocksdb::DB>> OpenForReading(rocksdb::WALRecoveryMode mode);
  Result<std::unique_ptr<rocksdb::DB>> OpenPastATornWrite();
  // Returns the database, open for reading, or null if there is none yet.
  Result<std::unique_ptr<rocksdb::DB>> CheckNothingLost();
  Result<bool> IsCopy(const Result<std::unique_ptr<rocksdb::DB>>& checked);
  Result<void> LoadLineage(const RocksOptions& options);
  Result<void> OpenForWriting();
  Result<void> CheckRoom();

  const std::unique_ptr<rocksdb::Env> env_;
  rocksdb::Options options_;
  const std::filesystem::path directory_;
  Ownership ownership_;
  // glibc's lets readers pass a waiting writer, which nested holds depend on.
  mutable std::shared_timed_mutex mutex_;
  std::unique_ptr<rocksdb::WalFilter> filter_;
  std::unique_ptr<rocksdb::DB> db_;
  Lineage lineage_;
  Position last_at_open_ = 0;
  std::optional<HighWater> high_water_;
  // While writes have stopped: the last write that was acknowledged, and the room needed to go on.
  std::optional<std::pair<rocksdb::SequenceNumber, std::uint64_t>> stopped_;
};

// Log::Backup.
Result<BackupInfo> Backup(Store& store, const std::filesystem::path& directory, std::uint32_t keep);

}  // namespace oncelog::log::rocks
