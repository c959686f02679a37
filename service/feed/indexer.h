#pragma once

#include <atomic>
#include <filesystem>
#include <future>
#include <mutex>

#include "base/signal.h"
#include "search/index.h"
#include "service/feed/row_reader.h"

namespace oncelog::service {

// Keeps the search index up with the feed, on a thread of low priority that the write path knows
// nothing of. Thread-safe; all but lag() blocks.
class Indexer {
 public:
  // Has the engine's timer keep it up. With no directory it uses a temporary file.
  Indexer(Engine& engine, std::filesystem::path directory);

  // Reads the feed to its end, or until the deadline, and then has `ask` write a reply's members.
  using Question = std::function<Result<void>(json::Writer&, search::Database&)>;
  // One that is `wordless` waits for no erasure, and leaves its work to others. Ask those one at a
  // time.
  Result<std::string> Answer(Deadline deadline, const Question& ask, bool wordless);

  // For runs that have been erased from the log: their words leave the index's files too.
  Result<void> Forget(const std::vector<std::string>& runs);

  // Reads all that is in the feed by now. What was redacted has then left the index's files.
  Result<void> CatchUp();

  // How many events it has yet to read.
  std::uint64_t lag() const;

 private:
  // Takes the index from the thread that follows.
  using Hold = std::unique_lock<std::timed_mutex>;
  Hold Borrow();
  // The same, unless whoever has the index does the errand first.
  Hold BorrowOr(std::packaged_task<void()>& errand);
  Result<std::string> Ask(const Question& ask);
  void Follow();
  // One batch, which ends early unless `go_on` holds. With `put_off`, it also ends before an event
  // that would rebuild words, and says so there.
  Result<void> Advance(const std::function<bool()>& go_on, bool* put_off = nullptr);
  Result<void> Reread(const Event& redacted);
  Result<void> Open();
  // Closes the index if it has failed, and deletes it if it is damaged.
  Result<void> Check();
  Result<void> Delete();
  void NotePlace(const std::string& cursor);

  Engine& engine_;
  const log::Log& log_;
  const std::filesystem::path directory_;
  // Of the thread that follows.
  Millis retry_at_ = 0;                      // By the steady clock; 0 unless it has failed.
  std::pair<Millis, std::uint64_t> looked_;  // When, and the feed's length then.

  std::timed_mutex mutex_;
  std::atomic<std::packaged_task<void()>*> errand_ = nullptr;
  std::optional<search::Index> index_;
  std::shared_ptr<const prices::Prices> prices_;  // Those that the index has.
  std::atomic<int> borrowers_ = 0;

  mutable std::mutex place_mutex_;
  std::string cursor_;
};

// For a server that keeps no index. It deletes nothing else.
Result<void> DeleteIndex(const std::filesystem::path& directory);

}  // namespace oncelog::service
