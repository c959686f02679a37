#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>

#include "base/limits.h"
#include "base/result.h"
#include "log/feed_cursor.h"

namespace rocksdb {
class Env;
}

namespace oncelog::log {

struct RocksOptions {
  std::filesystem::path directory;
  std::size_t block_cache_bytes = 128 * kMiB;
  Observer observer = {};
  rocksdb::Env* env = nullptr;          // For tests that fake the disk. Must outlive the log.
  std::optional<Lineage> lineage = {};  // For a store that is new.
  bool sealed_too = false;
};

// Absolute, and with no slash at its end.
inline std::filesystem::path Normalised(const std::filesystem::path& directory) {
  return (std::filesystem::absolute(directory) / "").lexically_normal().parent_path();
}

// Opens the store, or creates it in a directory that is missing or empty. One process owns a store.
// kCorrupt if it has lost events or files.
Result<std::unique_ptr<Log>> OpenRocksLog(RocksOptions options);

// Whether a store, damaged or not, is there. Opening would make one.
bool HasStore(const std::filesystem::path& directory);

// Rewrites a stopped store in its smallest form, which a running one comes to only bit by bit.
Result<void> CompactStore(const std::filesystem::path& directory);

}  // namespace oncelog::log
