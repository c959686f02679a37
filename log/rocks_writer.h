#pragma once

#include <rocksdb/db.h>
#include <rocksdb/write_batch.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "log/feed_cursor.h"
#include "log/log.h"

namespace oncelog::log::rocks {

// Group commit. One thread takes whatever arrived during the last sync, checks each batch against
// those before it, and writes them with one sync. A lone batch waits for no timer.
class Writer {
 public:
  Writer(rocksdb::DB& db, Position last, Observer observer);
  // Commits what is queued.
  ~Writer();

  void Append(std::shared_ptr<const Batch> batch, Log::Done done);
  // No reader can have seen a position past this one.
  Position last() const { return last_; }

 private:
  struct Queued {
    std::shared_ptr<const Batch> batch;
    Log::Done done;
    std::size_t bytes = 0;
    Result<void> result = {};
  };

  void Run();
  // Waits for work. Empty once the writer is closing and all is done.
  std::vector<Queued> TakeGroup();
  void Commit(std::vector<Queued>& group);
  Result<void> Check(const Batch& batch);
  Result<bool> HeadIs(const std::string& run, const Head& expect);
  void Stage(const Batch& batch);
  void Stage(const Entry& entry);
  void StageFeedChunk();
  void Put(const std::string& key, std::string_view value);

  rocksdb::DB& db_;
  const Observer observer_;
  std::atomic<Position> last_;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Queued> queue_;
  bool closing_ = false;

  // The writing thread's own.
  std::unordered_map<std::string, Head> heads_;  // Of recently written runs, this group included.
  std::unordered_map<std::string, std::optional<std::string>> claimed_;  // In this group.
  rocksdb::WriteBatch staged_;
  std::string chunk_;
  std::size_t chunk_items_ = 0;
  Result<void> health_;  // The failure that stopped all writing.

  std::thread thread_;
};

}  // namespace oncelog::log::rocks
