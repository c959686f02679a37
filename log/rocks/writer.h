#pragma once

#include <rocksdb/db.h>
#include <rocksdb/write_batch.h>

#include <map>
#include <unordered_map>

#include "base/spin.h"
#include "log/rocks/store.h"
#include "log/write_queue.h"

namespace oncelog::log::rocks {

// Checks each batch of a group against those before it, and writes them with one sync. A lone
// batch waits for no timer.
class Writer {
 public:
  Writer(Store& store, Observer observer) : store_(store), observer_(std::move(observer)) {}
  // Commits what is queued.
  ~Writer();

  void Append(std::shared_ptr<const Batch> batch, Log::Done done) {
    queue_.Add({std::move(batch), std::move(done)});
  }
  // Writes keys as they are, in their turn. They may change where `run` stands.
  Result<void> WriteAndWait(rocksdb::WriteBatch keys, const std::string& run);

  Result<void> Health() const;
  // No reader can have seen a position past this one.
  Position last() const { return last_; }

 private:
  // A run that was written lately. To forget one costs a few reads and keys.
  struct Recent {
    Head head;
    Seq block = 0;
    std::map<std::string, int, std::less<>> types = {};  // How many of each that block has got.
  };

  void Run();
  // Waits for work, or for the time to sync the mark or to try the disk again.
  bool TakeGroup(WriteQueue::Group& group);
  void SetHealth(Result<void> health);
  void TryTheDiskAgain();
  void Commit(WriteQueue::Group& group);
  Result<void> Check(const Batch& batch);
  Result<bool> HeadIs(const std::string& run, const Head& expect);
  void Stage(const Batch& batch);
  void Stage(const Event& event, Recent& run);
  void Stage(const Entry& entry);
  void StageFeedChunk();
  template <class... Parts>
  void Put(std::string_view value, char table, const Parts&... parts);

  Store& store_;
  const Observer observer_;
  std::atomic<Position> last_ = store_.last_at_open();

  mutable std::mutex mutex_;
  Result<void> health_;  // The failure that has stopped writing. Only the writing thread sets it.

  // The writing thread's own.
  std::unordered_map<std::string, Recent> heads_;                        // This group's included.
  std::unordered_map<std::string, std::optional<std::string>> swapped_;  // In this group.
  rocksdb::WriteBatch staged_;
  std::string key_;
  std::string place_;
  std::string chunk_;
  std::size_t chunk_items_ = 0;
  std::chrono::steady_clock::time_point retry_at_;
  Spin spin_;

  WriteQueue queue_{[this] { Run(); }};
};

// Log::Erase and Log::Scrub.
Result<void> Erase(Store& store, Writer& writer, const std::string& run,
                   const std::vector<std::string>& entry_prefixes);
Result<void> Scrub(Store& store, Writer& writer, const std::vector<std::string>& runs,
                   const std::vector<std::string>& entry_prefixes);

}  // namespace oncelog::log::rocks
