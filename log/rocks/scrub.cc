// Log::Scrub on RocksDB, which rewrites as few table files as it can.
#include <rocksdb/sst_partitioner.h>

#include <set>
#include <thread>

#include "log/rocks/files.h"
#include "log/rocks/layout.h"
#include "log/rocks/writer.h"

namespace oncelog::log::rocks {
namespace {

using Keys = std::vector<std::string>;

std::vector<std::string> PrefixesOf(const std::vector<std::string>& runs,
                                    const std::vector<std::string>& entry_prefixes) {
  std::vector<std::string> prefixes;
  for (const std::string& run : runs) {
    for (const char table : {kEvents, kIds, kTypes}) prefixes.push_back(Key(table, run));
  }
  for (const std::string& prefix : entry_prefixes) prefixes.push_back(EntryKey(prefix));
  return prefixes;
}

// The first key of each file.
Keys StartsOf(const rocksdb::LevelMetaData& level) {
  Keys starts;
  for (const rocksdb::SstFileMetaData& file : level.files) starts.push_back(file.smallestkey);
  return starts;
}

// The number of the file that the key would fall into.
std::ptrdiff_t FileOf(const Keys& starts, std::string_view key) {
  return std::upper_bound(starts.begin(), starts.end(), key) - starts.begin();
}

// While it has keys, compactions begin a new file at each.
class Cuts final : public rocksdb::SstPartitionerFactory {
 public:
  const char* Name() const override { return "oncelog.Cuts"; }

  void Set(Keys keys) {
    const std::lock_guard lock(mutex_);
    keys_ = std::move(keys);
  }

  std::unique_ptr<rocksdb::SstPartitioner> CreatePartitioner(
      const rocksdb::SstPartitioner::Context& /*context*/) const override {
    const std::lock_guard lock(mutex_);
    return keys_.empty() ? nullptr : std::make_unique<Cutter>(keys_);
  }

 private:
  struct Cutter final : rocksdb::SstPartitioner {
    explicit Cutter(Keys at) : keys(std::move(at)) {}
    const char* Name() const override { return "oncelog.Cutter"; }
    rocksdb::PartitionerResult ShouldPartition(
        const rocksdb::PartitionerRequest& request) override {
      const bool same = FileOf(keys, request.prev_user_key->ToStringView()) ==
                        FileOf(keys, request.current_user_key->ToStringView());
      return same ? rocksdb::kNotRequired : rocksdb::kRequired;
    }
    bool CanDoTrivialMove(const rocksdb::Slice& /*smallest*/,
                          const rocksdb::Slice& /*largest*/) override {
      return true;
    }
    Keys keys;
  };

  mutable std::mutex mutex_;
  Keys keys_;
};

std::vector<rocksdb::LevelMetaData> LevelsOf(rocksdb::DB& db) {
  rocksdb::ColumnFamilyMetaData all;
  db.GetColumnFamilyMetaData(&all);
  return std::move(all.levels);
}

// A new file spans all tables, however little it holds, and merging it would rewrite all of the
// level below. So this first cuts it along that level's files, in the empty level between, and
// merges the pieces. It only saves work: whatever it fails to do, the compaction that follows does.
void MergeSparsely(rocksdb::DB& db) {
  const std::vector<rocksdb::LevelMetaData> levels = LevelsOf(db);
  const auto base = std::find_if(levels.begin() + 1, levels.end(),
                                 [](const auto& level) { return !level.files.empty(); });
  if (base == levels.end() || base->level == 1 || levels.front().size > base->size / 4) return;
  rocksdb::CompactionOptions options;
  options.compression = rocksdb::kDisableCompressionOption;
  options.output_file_size_limit = db.GetOptions().target_file_size_base;
  Keys newest;
  for (const rocksdb::SstFileMetaData& file : levels.front().files) newest.push_back(file.name);
  const auto cuts = std::static_pointer_cast<Cuts>(db.GetOptions().sst_partitioner_factory);
  cuts->Set(StartsOf(*base));
  const bool cut = !newest.empty() && db.CompactFiles(options, newest, base->level - 1).ok();
  cuts->Set({});
  if (!cut) return;
  for (const auto now = LevelsOf(db);
       const rocksdb::SstFileMetaData& piece : now.at(base->level - 1).files)
    db.CompactFiles(options, {piece.name}, base->level).PermitUncheckedError();
}

// Ranges that hold all those prefixes. Two that meet in one of the last level's files are one.
std::vector<std::pair<std::string, std::string>> RangesOf(rocksdb::DB& db, Keys prefixes) {
  const Keys starts = StartsOf(LevelsOf(db).back());
  std::ranges::sort(prefixes);
  std::vector<std::pair<std::string, std::string>> ranges;
  for (const std::string& prefix : prefixes) {
    if (ranges.empty() || FileOf(starts, prefix) > FileOf(starts, ranges.back().second))
      ranges.emplace_back(prefix, "");
    ranges.back().second = std::max(ranges.back().second, PastPrefix(prefix));
  }
  return ranges;
}

// A read that is under way keeps the files that it began with.
Result<void> AwaitDeletion(Store& store, rocksdb::DB& db, const std::vector<std::string>& names) {
  // This has RocksDB look for files that it has lost track of, which it otherwise does rarely.
  rocksdb::Status status = db.DisableFileDeletions();
  if (status.ok()) status = db.EnableFileDeletions(/*force=*/false);
  if (!status.ok()) return ToFailure(status, "deleting the store's old files");
  for (int waited_ms = 0; waited_ms < 30'000; waited_ms += 20) {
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
    status = SyncDirectory(store.env(), store.directory());
    if (!status.ok()) return ToFailure(status, "syncing the data directory");
    if (!lingering) return {};

    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return Fail(Code::kOutcomeUnknown,
              "the old files are not yet deleted: a long read may hold them; send it again");
}

}  // namespace

std::shared_ptr<rocksdb::SstPartitionerFactory> NewCuts() { return std::make_shared<Cuts>(); }

Result<void> Scrub(Store& store, Writer& writer, const std::vector<std::string>& runs,
                   const std::vector<std::string>& entry_prefixes) {
  // With nothing to flush, RocksDB would keep the WAL that it recovered from.
  rocksdb::WriteBatch nothing;
  ONCELOG_ASSERT(nothing.Delete(Key(kMeta, "nothing")).ok());
  if (auto written = writer.WriteAndWait(std::move(nothing), ""); !written) return written;
  const auto held = store.Hold();
  if (!held) return Fail(held);
  rocksdb::FlushOptions flush;
  flush.allow_write_stall = true;
  rocksdb::Status status = held->db.Flush(flush);
  if (status.ok()) MergeSparsely(held->db);
  rocksdb::CompactRangeOptions compaction;
  compaction.bottommost_level_compaction = rocksdb::BottommostLevelCompaction::kForceOptimized;
  compaction.exclusive_manual_compaction = false;
  for (const auto& range : RangesOf(held->db, PrefixesOf(runs, entry_prefixes))) {
    const rocksdb::Slice begin(range.first);
    const rocksdb::Slice end(range.second);
    if (status.ok()) status = held->db.CompactRange(compaction, &begin, &end);
  }
  std::vector<std::string> names;
  if (status.ok()) status = store.env().GetChildren(store.directory(), &names);
  if (!status.ok()) return ToFailure(status, "rewriting the store's files");
  return AwaitDeletion(store, held->db, names);
}

}  // namespace oncelog::log::rocks
