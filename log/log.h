#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/hash.h"
#include "base/result.h"
#include "schemas/event.h"

namespace oncelog::log {

// Raised with every change to the stored format. A store with a higher one is refused, and one
// with a lower gets this one as it is opened.
inline constexpr std::uint64_t kFormatVersion = 2;

// An event's place in the feed, dense from 1.
using Position = std::uint64_t;

// Where a run stands. The hash tells apart two histories of the same length.
struct Head {
  Seq version = 0;
  Hash hash{};
  bool operator==(const Head&) const = default;
};

// Events for one run, to be added only if its head is still `expect`. Their seqs follow on from
// it, and the caller has seen to it that their ids are new to the run. With no events it only
// checks the head.
struct Extension {
  std::string run;
  Head expect;
  std::vector<Event> events;
};

// A key and value of the caller's own, such as an index entry or a snapshot. No value deletes it.
struct Entry {
  std::string key;
  std::optional<std::string> value;
};

// An entry that is written only if its key still holds `expect` (none: the key is free).
// A key that is ever swapped is written by swaps alone.
struct Swap {
  Entry entry;
  std::optional<std::string> expect;
};

// Written whole or not at all. It names a run, or swaps a key, at most once.
struct Batch {
  std::vector<Extension> extensions;
  std::vector<Swap> swaps;
  std::vector<Entry> entries;
  // Each takes the place of the durable event with its hash, in a run that the batch extends.
  std::vector<Event> replacements = {};
};

// A run's events between two seqs, both exclusive.
struct Range {
  Seq after = 0;
  Seq before = std::numeric_limits<Seq>::max();
  bool descending = false;
  std::string type = {};  // Empty for any.
};

// Some of the feed's events. What is empty selects all.
struct Selection {
  std::string_view type;
  std::string_view prefix;  // Of their runs.

  bool Has(std::string_view run, std::string_view its_type) const {
    return (type.empty() || type == its_type) && run.starts_with(prefix);
  }
};

struct BackupInfo {
  std::uint32_t number = 0;
  std::uint64_t bytes = 0;
};

// What a store tells its owner, from the thread that writes. Neither may block or append.
struct Observer {
  // After each sync: the batches and events that it covered, and how long the write took.
  std::function<void(std::size_t batches, std::size_t events, double seconds)> committed;
  // A run has new events that readers can see.
  std::function<void(std::string_view run)> grew;
  // Another server has added an event of that type to the run. With no run, anything may have
  // changed.
  std::function<void(std::string_view run, std::string_view type)> elsewhere = nullptr;
};

// While this entry is there, the store opens only to be repaired or migrated. Its value is one of
// the words below, perhaps an id, a colon, and the reason.
inline constexpr std::string_view kBarKey = "!";
inline constexpr std::string_view kBehind = "behind", kMoved = "moved", kArriving = "arriving";
Failure Barred(std::string_view bar);

// What a store adds when other servers write to it too. Such a store also refuses, with kHeadMoved,
// an event whose id its run has. Thread-safe; all but reachable_since blocks.
class Shared {
 public:
  virtual Result<Head> HeadOf(std::string_view run) const = 0;
  // Returns once the observer has been told of all that any server had acknowledged.
  virtual Result<void> HearOthers() = 0;
  // Since when this server has been in touch with the store, by the clock that all of them share.
  virtual Millis reachable_since() const = 0;
  // Log::Erase, unless the run's head is another by now.
  virtual Result<void> EraseAt(const std::string& run, const Head& head,
                               const std::vector<std::string>& entry_prefixes) = 0;

 protected:
  ~Shared() = default;
};

struct Lineage;

// Whether a thread may wait for a disk, a database or a lock. A network thread may not: it does
// what is in memory, and hands over the rest.
enum class Wait : bool { kNo, kYes };

// Reads of single runs and of entries. Thread-safe. A read sees every batch that has been
// acknowledged and none that is not yet durable. Visitors return false to stop, and may read too.
// Reads fail with kCorrupt, kIo or kUnavailable.
class Reader {
 public:
  virtual ~Reader() = default;

  virtual Result<std::optional<Event>> Get(std::string_view run, Seq seq) const = 0;
  virtual Result<std::optional<Seq>> Find(std::string_view run, std::string_view id) const = 0;
  virtual Result<void> Read(std::string_view run, const Range& range,
                            const std::function<bool(const Event&)>& visit) const = 0;

  virtual Result<std::optional<std::string>> GetEntry(std::string_view key) const = 0;
  // The same for each, in as few trips as the store can.
  using Values = std::vector<std::optional<std::string>>;
  virtual Result<Values> GetEntries(const std::vector<std::string>& keys) const;
  // The entries that begin with `prefix`, in byte order, from the first that is not below `from`.
  using EntryVisitor = std::function<bool(std::string_view key, std::string_view value)>;
  virtual Result<void> Scan(std::string_view prefix, std::string_view from,
                            const EntryVisitor& visit) const = 0;
};

// Ordered, durable events. Destroying it finishes the appends that are under way.
class Log : public Reader {
 public:
  using Done = std::function<void(const Result<void>&)>;

  // Never waits for the disk. Batches take effect in the order of the calls, so one may build on
  // another that is still under way. `done` is called once, in that order, possibly at once and on
  // any thread; it must not block or append.
  //   success          synced to disk.
  //   kHeadMoved       a run's head is not the expected one. Nothing written; read, decide again.
  //   kKeyTaken        a swapped key holds something else. Nothing written; likewise.
  //   kOutcomeUnknown  may be on disk. No more writes are taken until the disk is well.
  //   kDiskFull        the same, for want of space.
  //   kUnavailable     the database is away. Nothing written.
  virtual void Append(std::shared_ptr<const Batch> batch, Done done) = 0;

  // With Wait::kNo, its reads fail with kWouldBlock unless what they need is in memory.
  virtual const Reader& reader(Wait /*wait*/) const { return *this; }

  // The feed, stripped events too: the events of all runs after `cursor` (empty: from the start),
  // of one type or any, each with the cursor just past it. Returns the cursor to go on from.
  // kInvalid for a cursor that this store did not give out, and kCursorLost for one from a part
  // that it has lost.
  using FeedVisitor = std::function<bool(const Event&, std::string_view cursor)>;
  Result<std::string> Follow(std::string_view cursor, std::string_view type,
                             const FeedVisitor& visit) const {
    return FollowOnly(cursor, {type, ""}, visit);
  }
  virtual Result<std::string> FollowOnly(std::string_view cursor, const Selection& only,
                                         const FeedVisitor& visit) const = 0;
  // Of an event that Get or Read has given.
  virtual Result<Position> PositionOf(const Event& event) const = 0;
  // A cursor just past that position, for the server's own use: it shows no loss.
  virtual std::string CursorAt(Position position) const = 0;
  // How many events follow the cursor. It fails as Follow does.
  virtual Result<std::uint64_t> CountAfter(std::string_view cursor) const = 0;

  virtual Lineage lineage() const = 0;
  // Null unless other servers may write too.
  virtual Shared* shared() const { return nullptr; }

  // The failure that has stopped writes, if there is one.
  virtual Result<void> Health() const = 0;

  // The rest block, and are done one at a time.
  // Strips every event of the run but its last, and leaves them to the feed alone: the run's head
  // is zero again. Deletes the entries with those prefixes too. The run must get no appends
  // meanwhile. If it fails, that last event is still there, and it can be done again.
  virtual Result<void> Erase(const std::string& run,
                             const std::vector<std::string>& entry_prefixes) = 0;
  // Sees to it that what is gone of those runs and entries is in none of the store's files.
  virtual Result<void> Scrub(const std::vector<std::string>& runs,
                             const std::vector<std::string>& entry_prefixes) = 0;
  // Does `work` while no other server has the store open. Fails if one has.
  virtual Result<void> Alone(const std::function<Result<void>()>& work) { return work(); }
  // Adds a backup of all that has been acknowledged to a directory that is new or holds backups.
  // Unless `keep` is 0, it then deletes all but so many of the latest.
  virtual Result<BackupInfo> Backup(const std::filesystem::path& directory, std::uint32_t keep) = 0;
};

// About how much a batch has to write.
std::size_t BytesOf(const Batch& batch);

// Appends, and blocks until that is done.
Result<void> AppendAndWait(Log& log, Batch batch);

}  // namespace oncelog::log
