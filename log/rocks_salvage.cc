#include "log/rocks_salvage.h"

#include <future>
#include <map>

#include "log/chain.h"
#include "log/rocks_layout.h"
#include "log/rocks_writer.h"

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
    fs::create_directories(scratch);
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

  std::optional<Event> GetEvent(std::string_view run, Seq seq) const {
    for (const auto& source : sources_) {
      if (auto event = rocks::GetEvent(*source, run, seq).value_or(std::nullopt)) return event;
    }
    return std::nullopt;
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
  Salvager(const Wreck& wreck, Store& store) : wreck_(wreck), writer_(store, {}) {}

  // In the feed's order, so that cursors hold for all that comes before the first loss.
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
        CopyThrough(std::string(item.run), item.seq);
        if (++position == intact + 1 && copied_ == position) intact = position;
      }
      report.had = std::max(report.had, last);
    }
    for (const char table : {kEvents, kTypes}) {
      wreck_.Scan(table, [&](std::string_view key, std::string_view) {
        Seq& known = runs_[std::string(key.substr(1, key.find('\0') - 1))].known;
        known = std::max(known, LastNumber(key));
      });
    }
    Position known = 0;
    for (const auto& [name, run] : runs_) {
      CopyThrough(name, run.known);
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

 private:
  struct Run {
    Head head;
    Seq known = 0;
  };

  void CopyThrough(const std::string& name, Seq seq) {
    Run& run = runs_[name];
    run.known = std::max(run.known, seq);
    while (run.head.version < seq) {
      const std::optional<Event> event = wreck_.GetEvent(name, run.head.version + 1);
      if (!event || !CheckLink(run.head, *event)) return;
      Batch batch;
      batch.extensions.push_back({name, run.head, {*event}});
      run.head = HeadAfter(batch.extensions.front());
      writer_.Append(std::make_shared<const Batch>(std::move(batch)),
                     [this](const Result<void>& result) {
                       if (status_) status_ = result;
                     });
      ++copied_;
      queued_bytes_ += event->bytes().size();
      if (queued_bytes_ > kGroupBytesMax) Drain();
    }
  }

  void Drain() {
    const auto done = std::make_shared<std::promise<void>>();
    writer_.Append(std::make_shared<const Batch>(),
                   [done](const Result<void>&) { done->set_value(); });
    done->get_future().wait();
    queued_bytes_ = 0;
  }

  const Wreck& wreck_;
  std::map<std::string, Run> runs_;
  Position copied_ = 0;
  std::size_t queued_bytes_ = 0;
  Result<void> status_;  // Set by the writer, and read only after a drain.
  Writer writer_;
};

}  // namespace
}  // namespace rocks

Result<Salvaged> Salvage(const std::filesystem::path& damaged, const std::filesystem::path& to,
                         const std::filesystem::path& scratch) {
  rocksdb::Env& env = *rocksdb::Env::Default();
  std::vector<std::string> names;
  env.GetChildren(damaged, &names).PermitUncheckedError();
  if (std::ranges::none_of(names, [](const std::string& name) {
        return name == rocks::HighWater::kFileName || name == "CURRENT" ||
               rocks::DataFileNumber(name);
      })) {
    return Fail(Code::kInvalid, "{} holds no store", damaged.native());
  }
  const Result<rocks::Ownership> owned = rocks::Own(env, damaged);
  if (!owned) return Fail(owned);
  Salvaged report;
  report.ownership = *owned;
  if (const auto mark = rocks::HighWater::Read(env, damaged)) report.had = mark->last;

  const rocks::Wreck wreck(damaged, scratch);
  const Result<Lineage> lineage = wreck.FindLineage();
  if (!lineage) return Fail(lineage);
  const auto store = rocks::Store::Open({to});
  if (!store) return Fail(store);
  const Result<Position> intact = rocks::Salvager(wreck, **store).CopyAll(report);
  if (!intact) return Fail(intact);
  if (auto set = (*store)->SetLineage(lineage->GoneBackTo(*intact)); !set) return Fail(set);
  return report;
}

}  // namespace oncelog::log
