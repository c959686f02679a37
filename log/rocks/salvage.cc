// A new store from what can be read of a damaged one.
#include <map>

#include "log/chain.h"
#include "log/rocks/files.h"
#include "log/rocks/layout.h"
#include "log/rocks/writer.h"

namespace oncelog::log {
namespace rocks {
namespace {

namespace fs = std::filesystem;

// A damaged store, read in two ways. Opened as it is, it still yields the good blocks of a damaged
// table; rebuilt by RocksDB, it yields the files that a damaged MANIFEST has forgotten. Events
// never change and are checked against their hashes, so either will do.
class Wreck {
 public:
  Wreck(const fs::path& damaged, const fs::path& scratch) {
    rocksdb::Options options = DatabaseOptions({});
    options.paranoid_checks = false;
    options.wal_recovery_mode = rocksdb::WALRecoveryMode::kSkipAnyCorruptedRecords;
    options.env = &PrivateDisk();
    fs::create_directories(scratch);
    fs::permissions(scratch, fs::perms::owner_all);
    for (const fs::directory_entry& file : fs::directory_iterator(damaged)) {
      if (DataFileNumber(file.path().filename()))
        fs::copy_file(file, scratch / file.path().filename());
    }
    rocksdb::RepairDB(scratch, options).PermitUncheckedError();
    for (const fs::path& directory : {scratch, damaged}) {
      rocksdb::DB* opened = nullptr;
      if (rocksdb::DB::OpenForReadOnly(options, directory, &opened).ok())
        sources_.emplace_back(opened);
    }
  }

  std::optional<std::string> Get(const std::string& key) const {
    for (const auto& source : sources_) {
      if (auto value = GetValue(*source, key).value_or(std::nullopt)) return value;
    }
    return std::nullopt;
  }

  std::optional<Event> GetEvent(const std::string& key) const {
    const Result<Event> event = Event::Load(Get(key).value_or(""));
    return event ? std::optional(*event) : std::nullopt;
  }

  // Visits what it can of a table, in no order and perhaps more than once.
  void Scan(char table,
            const std::function<void(std::string_view key, std::string_view value)>& visit) const {
    const auto each = [&](std::string_view key, std::string_view value) {
      if (key.size() >= 9) visit(key, value);
      return true;
    };
    for (const auto& source : sources_) {
      if (!Walk(*source, Key(table), Key(table + 1), false, each)) {
        static_cast<void>(Walk(*source, Key(table), Key(table + 1), true, each));
      }
    }
  }

  std::map<std::string, std::string> Entries(const std::string& prefix) const {
    std::map<std::string, std::string> entries;
    const auto keep = [&](std::string_view key, std::string_view value) {
      entries.emplace(key.substr(1), value);
      return true;
    };
    for (const auto& source : sources_)
      static_cast<void>(Walk(*source, EntryKey(prefix), PastPrefix(EntryKey(prefix)), false, keep));
    return entries;
  }

  Result<Lineage> FindLineage() const {
    for (const auto& source : sources_) {
      const auto lineage = ReadLineage(*source);
      if (!lineage && lineage.error().code == Code::kInvalid) return Fail(lineage);
      if (lineage && *lineage) return **lineage;
    }
    return Lineage();
  }

 private:
  std::vector<std::unique_ptr<rocksdb::DB>> sources_;
};

class Salvager {
 public:
  Salvager(const Wreck& wreck, Store& store) : wreck_(wreck), store_(store), writer_(store, {}) {}

  // In the feed's order, so that cursors and proofs hold for all that comes before the first loss.
  // Returns how many positions are as they were.
  Result<Position> CopyAll(Salvaged& report) {
    std::map<Position, std::string> chunks;
    wreck_.Scan(kFeed, [&](std::string_view key, std::string_view chunk) {
      chunks[LastNumber(key)] = chunk;
    });
    Position intact = 0;
    for (const auto& [last, chunk] : chunks) {
      const auto items = ParseFeedChunk(chunk).value_or(std::vector<FeedItem>());
      Position position = last - items.size();
      for (const FeedItem& item : items) {
        CopyItem(item, ++position);
        if (position == intact + 1 && copied_ == position) intact = position;
      }
      report.had = std::max(report.had, last);
    }
    for (const char table : {kEvents, kTypes}) {
      wreck_.Scan(table, [&](std::string_view key, std::string_view) {
        Run& run = runs_[std::string(key.substr(1, key.find('\0') - 1))];
        run.known = std::max(run.known, LastNumber(key));
      });
    }
    wreck_.Scan(kIds, [&](std::string_view key, std::string_view place) {
      Run& run = runs_[std::string(key.substr(1, key.find('\0') - 1))];
      if (place.size() >= 8) run.known = std::max(run.known, LastNumber(place.substr(0, 8)));
    });
    Position known = 0;
    for (auto& [name, run] : runs_) {
      if (run.erased) EndLife(name, run);
      CopyThrough(name, run, run.known);
      known += run.known;
      if (run.head.version < run.known)
        report.losses.push_back({name, run.head.version, run.known});
    }
    report.events = copied_;
    report.had = std::max(report.had, known);
    Drain();
    if (!status_) return Fail(status_);
    return intact;
  }

  void CopyEntries(const std::string& prefix) {
    for (const auto& [key, value] : wreck_.Entries(prefix)) Send({{}, {}, {{key, value}}});
  }

 private:
  struct Run {
    Head head;
    Seq known = 0;
    bool erased = false;  // What has been copied of it is stripped.
  };

  void CopyItem(const FeedItem& item, Position position) {
    const std::string name(item.run);
    Run& run = runs_[name];
    if (item.seq == 1 && run.erased) EndLife(name, run);
    const std::optional<Event> kept = wreck_.GetEvent(Key(kErased, position));
    if (!kept) {
      run.known = std::max(run.known, item.seq);
      return CopyThrough(name, run, item.seq);
    }
    run.erased |= Copy(name, run, *kept);
    if (!kept->stripped()) EndLife(name, run);
  }

  void CopyThrough(const std::string& name, Run& run, Seq seq) {
    while (run.head.version < seq) {
      const std::optional<Event> event = wreck_.GetEvent(Key(kEvents, name, run.head.version + 1));
      if (!event || !Copy(name, run, *event)) return;
    }
  }

  bool Copy(const std::string& name, Run& run, const Event& event) {
    if (event.run() != name || !CheckLink(run.head, event)) return false;
    Send({{{name, std::exchange(run.head, {event->seq(), event.hash()}), {event}}}, {}, {}});
    ++copied_;
    queued_bytes_ += event.bytes().size();
    if (queued_bytes_ > kGroupBytesMax) Drain();
    return true;
  }

  void EndLife(const std::string& name, Run& run) {
    Drain();
    if (status_) status_ = Erase(store_, writer_, name, {});
    run = {};
  }

  void Send(Batch batch) {
    writer_.Append(std::make_shared<const Batch>(std::move(batch)),
                   [this](const Result<void>& result) {
                     if (!result) failure_ = result;
                   });
  }

  void Drain() {
    const Result<void> drained = writer_.WriteAndWait(rocksdb::WriteBatch(), "");
    if (status_) status_ = failure_ ? drained : failure_;
    queued_bytes_ = 0;
  }

  const Wreck& wreck_;
  Store& store_;
  std::map<std::string, Run> runs_;
  Position copied_ = 0;
  std::size_t queued_bytes_ = 0;
  Result<void> status_;
  Result<void> failure_;  // Set by the writer, and read only after a drain.
  Writer writer_;
};

}  // namespace
}  // namespace rocks

Result<Salvaged> Salvage(const std::filesystem::path& damaged, const std::filesystem::path& to,
                         const std::filesystem::path& scratch,
                         const std::vector<std::string>& entry_prefixes) {
  rocksdb::Env& env = rocks::PrivateDisk();
  if (!HasStore(damaged)) return Fail(Code::kInvalid, "{} holds no store", damaged.native());
  const Result<rocks::Ownership> owned = rocks::Own(env, damaged);
  if (!owned) return Fail(owned);
  rocks::MakePrivate(damaged);
  Salvaged report;
  report.ownership = *owned;
  if (const auto mark = rocks::HighWater::Read(env, damaged)) report.had = mark->last;

  const rocks::Wreck wreck(damaged, scratch);
  const Result<Lineage> lineage = wreck.FindLineage();
  if (!lineage) return Fail(lineage);
  const auto store = rocks::Store::Open({to});
  if (!store) return Fail(store);
  Result<Position> intact;
  {
    rocks::Salvager salvager(wreck, **store);
    for (const std::string& prefix : entry_prefixes) salvager.CopyEntries(prefix);
    intact = salvager.CopyAll(report);
  }
  if (!intact) return Fail(intact);
  if (auto set = (*store)->SetLineage(lineage->GoneBackTo(*intact)); !set) return Fail(set);
  return report;
}

}  // namespace oncelog::log
