#include "log/rocks_erase.h"

#include <map>
#include <set>
#include <thread>

#include "log/chain.h"
#include "log/rocks_layout.h"

namespace oncelog::log::rocks {
namespace {

std::vector<std::string> PrefixesOf(const std::vector<std::string>& runs,
                                    const std::vector<std::string>& entry_prefixes) {
  std::vector<std::string> prefixes;
  for (const std::string& run : runs) {
    for (const char table : {kEvents, kIds, kTypes}) prefixes.push_back(Key(table, run));
  }
  for (const std::string& prefix : entry_prefixes) prefixes.push_back(EntryKey(prefix));
  return prefixes;
}

// Copies what is kept of the run's next events to where the feed will find it. False at the end.
Result<bool> KeepSome(Store& store, const std::string& run, Seq& done, rocksdb::WriteBatch& batch) {
  const auto held = store.Hold();
  if (!held) return Fail(held);
  Result<std::optional<Event>> event = GetEvent(held->db, run, done + 1);
  while (event && *event && batch.Count() < 4096) {
    const Event own = **event;
    const Result<Position> position = GetPosition(held->db, own);
    if (!position) return Fail(position);
    event = GetEvent(held->db, run, ++done + 1);
    if (!event) break;
    const Event kept = *event ? Stripped(own) : own;
    ONCELOG_ASSERT(batch.Put(Key(kErased, *position), kept.bytes()).ok());
  }
  if (!event) return Fail(event);
  return event->has_value();
}

// A reader or a backup that is under way keeps the files that it began with.
Result<void> AwaitDeletion(Store& store, rocksdb::DB& db, const std::vector<std::string>& names) {
  for (int waited_ms = 0; waited_ms < 600'000; waited_ms += 20) {
    std::vector<rocksdb::LiveFileMetaData> tables;
    db.GetLiveFilesMetaData(&tables);
    std::set<std::uint64_t> live;
    for (const rocksdb::LiveFileMetaData& table : tables) live.insert(table.file_number);
    std::uint64_t first_wal = 0;
    db.GetIntProperty(rocksdb::DB::Properties::kMinLogNumberToKeep, &first_wal);
    const bool lingering = std::ranges::any_of(names, [&](const std::string& name) {
      const std::optional<std::uint64_t> number = DataFileNumber(name);
      if (!number || (name.ends_with(".log") ? *number >= first_wal : live.contains(*number)))
        return false;
      return store.env().FileExists(store.directory() / name).ok();
    });
    if (!lingering) return {};
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return Fail(Code::kOverloaded,
              "a backup or a long read still holds the old files; send it again");
}

}  // namespace

Result<void> Erase(Store& store, Writer& writer, const std::string& run,
                   const std::vector<std::string>& entry_prefixes) {
  store.has_erased = true;
  // The run stays whole until the last batch, so a crash before that only means starting over.
  Seq done = 0;
  for (bool more = true; more;) {
    rocksdb::WriteBatch batch;
    const Result<bool> kept = KeepSome(store, run, done, batch);
    if (!kept) return Fail(kept);
    more = *kept;
    for (const std::string& prefix :
         more ? std::vector<std::string>() : PrefixesOf({run}, entry_prefixes)) {
      ONCELOG_ASSERT(batch.DeleteRange(prefix, PastPrefix(prefix)).ok());
    }
    if (auto written = writer.WriteAndWait(std::move(batch), run); !written) return written;
  }
  return {};
}

Result<void> Scrub(Store& store, const std::vector<std::string>& runs,
                   const std::vector<std::string>& entry_prefixes) {
  // One range for each table, so that many runs cost one pass.
  std::map<std::string, std::pair<std::string, std::string>> ranges;
  for (const std::string& prefix : PrefixesOf(runs, entry_prefixes)) {
    const std::string table = prefix.substr(0, prefix.front() == kEntries ? 2 : 1);
    auto& [begin, end] = ranges.try_emplace(table, prefix, "").first->second;
    begin = std::min(begin, prefix);
    end = std::max(end, PastPrefix(prefix));
  }
  const auto held = store.Hold();
  if (!held) return Fail(held);
  rocksdb::FlushOptions flush;
  flush.allow_write_stall = true;
  rocksdb::Status status = held->db.Flush(flush);
  rocksdb::CompactRangeOptions compaction;
  compaction.bottommost_level_compaction = rocksdb::BottommostLevelCompaction::kForceOptimized;
  compaction.exclusive_manual_compaction = false;
  for (const auto& [table, range] : ranges) {
    const rocksdb::Slice begin(range.first);
    const rocksdb::Slice end(range.second);
    if (status.ok()) status = held->db.CompactRange(compaction, &begin, &end);
  }
  std::vector<std::string> names;
  if (status.ok()) status = store.env().GetChildren(store.directory(), &names);
  if (!status.ok()) return ToFailure(status, "rewriting the store's files");
  if (auto deleted = AwaitDeletion(store, held->db, names); !deleted) return deleted;
  status = SyncDirectory(store.env(), store.directory());
  return status.ok() ? Result<void>() : ToFailure(status, "syncing the data directory");
}

}  // namespace oncelog::log::rocks
