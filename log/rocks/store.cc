#include "log/rocks/store.h"

#include <rocksdb/cache.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/slice_transform.h>
#include <rocksdb/table.h>
#include <spdlog/spdlog.h>

#include "base/text.h"
#include "log/rocks/files.h"
#include "log/rocks/layout.h"

namespace oncelog::log::rocks {
namespace {

namespace fs = std::filesystem;

// It stops at the first bad record of a WAL, and silently drops all that follows. So a store is
// opened for writing only once CheckNothingLost has found that nothing does.
constexpr auto kRecoveryMode = rocksdb::WALRecoveryMode::kPointInTimeRecovery;

// In place of the file LOG, whose writer fails an assertion in Debian's build once the disk has
// failed.
struct WarningsOnly final : rocksdb::Logger {
  WarningsOnly() : Logger(rocksdb::WARN_LEVEL) {}
  using Logger::Logv;
  void LogHeader(const char* /*format*/, va_list /*arguments*/) override {}
  void Logv(const char* format, va_list arguments) override {
    std::array<char, 512> line{};
    // Every backup brings these, and they mean nothing.
    if (std::string_view(format).find("File Deletions") != std::string_view::npos) return;
    if (std::vsnprintf(line.data(), line.size(), format, arguments) > 0)
      spdlog::warn("RocksDB: {}", Printable(line.data()));
  }
};

struct Leads final : rocksdb::SliceTransform {
  explicit Leads(std::string_view of) : tables(of) {}
  const char* Name() const override { return "oncelog.Leads"; }
  bool InDomain(const rocksdb::Slice& key) const override { return !Transform(key).empty(); }
  rocksdb::Slice Transform(const rocksdb::Slice& key) const override {
    return LeadOf(key.ToStringView(), tables);
  }
  std::string tables;
};

// Store::Reopen is the one way back from a failed write.
struct NoAutomaticRecovery final : rocksdb::EventListener {
  void OnErrorRecoveryBegin(rocksdb::BackgroundErrorReason /*reason*/, rocksdb::Status /*error*/,
                            bool* recover) override {
    *recover = false;
  }
};

// Leaves out of recovery the writes that failed. Readers never saw them, and so never will.
struct AcknowledgedOnly final : rocksdb::WalFilter {
  explicit AcknowledgedOnly(rocksdb::SequenceNumber sequence) : last(sequence) {}
  const char* Name() const override { return "AcknowledgedOnly"; }
  WalProcessingOption LogRecord(const rocksdb::WriteBatch& batch,
                                rocksdb::WriteBatch* /*replacement*/,
                                bool* /*replaced*/) const override {
    const auto first =
        boost::endian::load_little_u64(reinterpret_cast<const unsigned char*>(batch.Data().data()));
    return first > last ? WalProcessingOption::kIgnoreCurrentRecord
                        : WalProcessingOption::kContinueProcessing;
  }
  rocksdb::SequenceNumber last;
};

// A new directory survives a power cut only once its parent has been synced.
Result<void> MakeDirectory(rocksdb::Env& env, const fs::path& directory) {
  if (env.FileExists(directory).ok()) {
    // A start that was killed may have made it and not synced that. The parent may be unreadable.
    SyncDirectory(env, directory.parent_path()).PermitUncheckedError();
    return {};
  }
  if (auto made = MakeDirectory(env, directory.parent_path()); !made) return made;
  rocksdb::Status status = env.CreateDirIfMissing(directory);
  if (status.ok()) status = SyncDirectory(env, directory.parent_path());
  if (!status.ok()) return ToFailure(status, "creating the data directory");
  return {};
}

Failure NotOpened(const rocksdb::Status& status) {
  const bool damaged = status.IsCorruption() || status.IsPathNotFound() || status.IsNotFound() ||
                       status.IsInvalidArgument() || status.IsNotSupported();
  return damaged ? Fail(Code::kCorrupt, "{}", status.ToString())
                 : ToFailure(status, "opening RocksDB");
}

Failure CopyRefused(const fs::path& directory) {
  return Fail(
      Code::kUnavailable,
      "it is a copy, so it may be older than the original, and not know all that was "
      "permitted. `oncelog repair --data {0}` makes it safe to go on. If the store was only "
      "moved, and the original has not been served since, run `oncelog repair --data {0} "
      "--nothing-lost`",
      directory.native());
}

// The last position, once the feed is seen to be dense from `checked` on and to have its last
// events.
Result<Position> CheckFeed(rocksdb::DB& db, Position checked) {
  Position last = checked > 0 ? checked - 1 : 0;
  std::string last_chunk;
  const auto walked = Walk(db, Key(kFeed, last + 1), Key(kFeed, ~Position{0}), false,
                           [&](std::string_view key, std::string_view chunk) -> Result<bool> {
                             const auto items = ParseFeedChunk(chunk);
                             if (!items) return Fail(items);
                             if (LastNumber(key) - items->size() > last) return FeedGap(last);
                             last = LastNumber(key);
                             last_chunk = chunk;
                             return true;
                           });
  if (!walked) return Fail(walked);
  const std::vector<FeedItem> items = ParseFeedChunk(last_chunk).value();
  if (items.empty()) return checked == 0 ? Result<Position>(0) : FeedGap(last);
  const std::atomic<bool> may_have_erased = true;
  const Result<Event> event = FeedLoader(db, may_have_erased).Load(items.back(), last);
  if (!event) return Fail(event);
  return last;
}

}  // namespace

rocksdb::Options DatabaseOptions(const RocksOptions& wanted) {
  rocksdb::Options options;

  options.create_if_missing = true;
  options.wal_recovery_mode = kRecoveryMode;
  options.max_bgerror_resume_count = 0;
  options.listeners.push_back(std::make_shared<NoAutomaticRecovery>());
  options.info_log = std::make_shared<WarningsOnly>();
  options.max_open_files = 4096;
  // Small, since an erasure rewrites each file that it touches.
  options.target_file_size_base = 8 * kMiB;
  options.sst_partitioner_factory = NewCuts();

  options.write_buffer_size = 32 * kMiB;
  options.max_write_buffer_number = 4;
  // Runs' keys interleave, so each merge of new files rewrites all of the level below.
  options.level0_file_num_compaction_trigger = 8;
  options.allow_concurrent_memtable_write = false;
  // A run's keys lie together in each table, and most arrive in order. Remembering where the last
  // went spares the memtable a search from its top.
  options.memtable_insert_with_hint_prefix_extractor =
      std::make_shared<Leads>(std::string{kEntries, kEvents, kIds, kTypes});
  options.prefix_extractor = std::make_shared<Leads>(kFilteredTables);
  options.level_compaction_dynamic_level_bytes = true;
  options.compression = rocksdb::kLZ4Compression;
  options.bottommost_compression = rocksdb::kZSTD;

  // Every append looks for an id that is nearly always new, so both kinds of table have filters.
  options.memtable_prefix_bloom_size_ratio = 0.02;
  options.memtable_whole_key_filtering = true;
  rocksdb::BlockBasedTableOptions table;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  table.block_size = 32 * kKiB;
  // A large value begins a block, or reading the small one before it would load it too.
  table.block_size_deviation = 99;
  table.checksum = rocksdb::kXXH3;  // Debian's build computes CRC32C in software.
  table.block_cache = rocksdb::NewLRUCache(wanted.block_cache_bytes, /*num_shard_bits=*/2);
  // In pieces, so that a first look at a large table file loads no more than one at a small file.
  table.index_type = rocksdb::BlockBasedTableOptions::kTwoLevelIndexSearch;
  table.partition_filters = true;
  table.cache_index_and_filter_blocks = true;
  table.pin_l0_filter_and_index_blocks_in_cache = true;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  return options;
}

Result<Ownership> Own(rocksdb::Env& env, const fs::path& directory) {
  rocksdb::FileLock* lock = nullptr;
  const rocksdb::Status status = env.LockFile(directory / "OWNER", &lock);
  if (status.ok())
    return Ownership(lock, [&env](auto* held) { env.UnlockFile(held).PermitUncheckedError(); });
  const bool held = status.ToString().find("While open a file for lock") == std::string::npos;
  return ToFailure(status, held ? "another server seems to have it open" : "locking it");
}

Result<std::optional<Lineage>> ReadLineage(rocksdb::DB& db) {
  const auto format = GetValue(db, Key(kMeta, "format"));
  if (!format) return Fail(format);
  if (!*format) return std::nullopt;
  if (ParseCount(**format).value_or(UINT64_MAX) > kFormatVersion) {
    return Fail(Code::kInvalid,
                "it has format version {}, and this oncelog reads version {}; use a newer oncelog",
                Printable(**format, 20), kFormatVersion);
  }
  const auto text = GetValue(db, Key(kMeta, "lineage"));
  if (!text) return Fail(text);
  Lineage lineage = Lineage::FromText(text->value_or(""));
  if (lineage.id.empty()) return Fail(Code::kCorrupt, "its id is missing");
  return lineage;
}

Store::Store(const RocksOptions& options)
    : env_(WithZeroedWals(options.env != nullptr ? *options.env : PrivateDisk())),
      options_(DatabaseOptions(options)),
      directory_(Normalised(options.directory)) {
  options_.env = env_.get();
}

Result<std::unique_ptr<Store>> Store::Open(const RocksOptions& options) {
  std::unique_ptr<Store> store(new Store(options));
  const bool is_new = !store->env().FileExists(store->directory_).ok();
  if (auto made = MakeDirectory(store->env(), store->directory_); !made) return Fail(made);
  // Tokens would mean little if any user of the machine could read the files.
  if (std::error_code ignored; is_new)
    fs::permissions(store->directory_, fs::perms::owner_all, ignored);
  Result<Ownership> owned = Own(store->env(), store->directory_);
  if (!owned) return Fail(owned);
  store->ownership_ = std::move(*owned);
  const Result<bool> is_copy = store->IsCopy(store->CheckNothingLost());
  if (!is_copy) return Fail(is_copy);
  if (*is_copy && options.if_copy == IfCopy::kRefuse) return CopyRefused(options.directory);
  MakePrivate(store->directory_);
  if (auto opened = store->OpenForWriting(); !opened) return Fail(opened);
  if (auto loaded = store->LoadLineage(options); !loaded) return Fail(loaded);
  const auto looked = Walk(store->db(), Key(kErased), Key(kErased + 1), false,
                           [&](std::string_view, std::string_view) {
                             store->has_erased = true;
                             return false;
                           });
  if (!looked) return Fail(looked);

  // Opening has moved the WAL into table files.
  auto mark = HighWater::Create(store->env(), store->directory_,
                                {store->last_at_open_, store->last_at_open_});
  if (!mark) return Fail(mark);
  store->high_water_.emplace(std::move(*mark));
  if (*is_copy && options.if_copy == IfCopy::kOpen) return store;
  auto marker = Marker::Renew(store->db(), store->directory_, store->last_at_open_);
  if (!marker) return Fail(marker);
  store->high_water().Carry(std::move(*marker));
  return store;
}

bool Store::IsSoundCopy(const fs::path& directory) {
  Store store({directory});
  const Result<Ownership> owned = Own(store.env(), store.directory_);
  const auto db = owned ? store.CheckNothingLost() : Fail(owned);
  if (!store.IsCopy(db).value_or(false)) return false;
  const auto bar = GetValue(**db, EntryKey(kBarKey));
  return bar && !bar->has_value() && (*db)->VerifyChecksum().ok();
}

Result<bool> Store::IsCopy(const Result<std::unique_ptr<rocksdb::DB>>& checked) {
  if (!checked) return Fail(checked);
  return *checked ? Marker::IsCopy(**checked, directory_, last_at_open_) : false;
}

Result<Position> Store::Rewind(const RocksOptions& options) {
  const auto opened = Open(options);
  if (!opened) return Fail(opened);
  Store& store = **opened;
  const Result<void> set = store.SetLineage(store.lineage_.GoneBackTo(store.last_at_open_));
  return set ? Result<Position>(store.last_at_open_) : Fail(set);
}

Result<void> Store::LoadLineage(const RocksOptions& options) {
  const auto stored = ReadLineage(*db_);
  if (!stored) return Fail(stored);
  lineage_ = stored->value_or(options.lineage.value_or(Lineage()));
  if (stored->has_value() && lineage_.plain) return {};
  lineage_.plain = lineage_.plain.value_or(last_at_open_);
  return SetLineage(lineage_);
}

Result<std::unique_ptr<rocksdb::DB>> Store::OpenForReading(rocksdb::WALRecoveryMode mode) {
  rocksdb::Options options = options_;
  options.wal_filter = filter_.get();
  options.wal_recovery_mode = mode;
  rocksdb::DB* opened = nullptr;
  const rocksdb::Status status = rocksdb::DB::OpenForReadOnly(options, directory_, &opened);
  if (!status.ok()) return NotOpened(status);
  return std::unique_ptr<rocksdb::DB>(opened);
}

// Each write is synced before the next begins, so only the last can be torn. A bad record that a
// good one follows is damage.
Result<std::unique_ptr<rocksdb::DB>> Store::OpenPastATornWrite() {
  using enum rocksdb::WALRecoveryMode;
  auto strict = OpenForReading(kTolerateCorruptedTailRecords);
  if (strict || strict.error().code != Code::kCorrupt) return strict;
  auto up_to_it = OpenForReading(kRecoveryMode);
  const auto past_it = up_to_it ? OpenForReading(kSkipAnyCorruptedRecords) : Fail(up_to_it);
  if (!past_it) return Fail(past_it);
  if ((*past_it)->GetLatestSequenceNumber() > (*up_to_it)->GetLatestSequenceNumber()) return strict;
  return up_to_it;
}

// Read-only, since opening for writing would delete the files that a damaged MANIFEST has
// forgotten.
Result<std::unique_ptr<rocksdb::DB>> Store::CheckNothingLost() {
  const auto names = NamesIn(env(), directory_, IsSignOfStore);
  if (!names) return Fail(names);
  if (names->empty()) return nullptr;
  // RocksDB would start afresh among the others.
  if (std::ranges::count(*names, "CURRENT") == 0)
    return Fail(Code::kCorrupt, "it holds {} but not the file CURRENT", names->front());
  auto opened = OpenPastATornWrite();
  if (!opened) return Fail(opened);
  rocksdb::DB* const db = opened->get();
  const auto lineage = ReadLineage(*db);
  if (!lineage) return Fail(lineage);
  const std::optional<Mark> mark = HighWater::Read(env(), directory_);
  if (!*lineage && (mark || db->GetLatestSequenceNumber() > 0)) {
    return Fail(Code::kCorrupt, "it has lost its first records, or is not one of oncelog's");
  }
  const Result<Position> last = CheckFeed(*db, mark ? mark->checked : 0);
  if (!last) return Fail(last);
  if (!mark && *last > 0) {
    return Fail(Code::kCorrupt, "the file {} is missing or damaged, so a loss cannot be ruled out",
                HighWater::kFileName);
  }
  if (mark && *last < mark->last) {
    return Fail(Code::kCorrupt, "it holds {} events, but at least {} had been synced", *last,
                mark->last);
  }
  last_at_open_ = *last;
  return opened;
}

Result<void> Store::OpenForWriting() {
  rocksdb::Options options = options_;
  options.wal_filter = filter_.get();
  rocksdb::DB* opened = nullptr;
  if (const auto status = rocksdb::DB::Open(options, directory_, &opened); !status.ok())
    return NotOpened(status);
  db_.reset(opened);
  // RocksDB changes some options silently.
  const rocksdb::DBOptions taken = db_->GetDBOptions();
  ONCELOG_ASSERT(taken.wal_recovery_mode == kRecoveryMode && taken.paranoid_checks);
  ONCELOG_ASSERT(!taken.manual_wal_flush && !taken.avoid_flush_during_recovery);
  return {};
}

Result<void> Store::Compact() {
  rocksdb::CompactRangeOptions all;
  all.bottommost_level_compaction = rocksdb::BottommostLevelCompaction::kForce;
  const rocksdb::Status status = db_->CompactRange(all, nullptr, nullptr);
  return status.ok() ? Result<void>() : ToFailure(status, "compacting the store");
}

Result<void> Store::SetLineage(Lineage lineage) {
  rocksdb::WriteBatch batch;
  rocksdb::WriteOptions options;
  options.sync = true;
  rocksdb::Status status = batch.Put(Key(kMeta, "format"), std::to_string(kFormatVersion));
  if (status.ok()) status = batch.Put(Key(kMeta, "lineage"), lineage.ToText());
  if (status.ok()) status = db_->Write(options, &batch);
  if (!status.ok()) return ToFailure(status, "writing the store's id");
  lineage_ = std::move(lineage);
  return {};
}

Result<Store::Held> Store::Hold(Wait wait) const {
  std::shared_lock lock(mutex_, std::try_to_lock);
  if (!lock && wait == Wait::kNo) return Fail(Code::kWouldBlock, "the store is being reopened");
  if (!lock) lock.lock();
  if (!db_)
    return Fail(Code::kOverloaded, "the store's disk has failed; the server keeps trying it");
  return Held{std::move(lock), *db_};
}

// Reopening writes out the memtables, so it is tried only once a file of their size can be synced.
Result<void> Store::CheckRoom() {
  const std::string path = directory_ / "ONCELOG_ROOM";
  const std::string piece(256 * kKiB, 'r');
  std::unique_ptr<rocksdb::WritableFile> file;
  rocksdb::Status status = env().NewWritableFile(path, &file, {});
  for (std::uint64_t bytes = 0; status.ok() && bytes <= stopped_->second; bytes += piece.size()) {
    status = file->Append(piece);
  }
  if (status.ok()) status = file->Sync();
  file.reset();
  env().DeleteFile(path).PermitUncheckedError();
  return status.ok() ? Result<void>() : ToFailure(status, "trying the disk");
}

Result<void> Store::Reopen() {
  if (!stopped_) {
    std::uint64_t bytes = 0;
    db_->GetIntProperty(rocksdb::DB::Properties::kCurSizeAllMemTables, &bytes);
    stopped_ = {db_->GetLatestSequenceNumber(), bytes};
  }
  if (auto room = CheckRoom(); !room) return room;
  // A long read, such as a backup, must not keep appends from their refusals.
  const std::unique_lock lock(mutex_, std::chrono::system_clock::now() + std::chrono::seconds(1));
  if (!lock) return Fail(Code::kOverloaded, "the store is being read");
  db_.reset();
  filter_ = std::make_unique<AcknowledgedOnly>(stopped_->first);
  if (auto whole = StatusOf(CheckNothingLost()); !whole) return whole;
  Result<void> opened = OpenForWriting();
  if (opened) {
    stopped_.reset();
    return {};
  }
  if (auto for_reading = OpenForReading(kRecoveryMode)) db_ = std::move(*for_reading);
  return opened;
}

}  // namespace oncelog::log::rocks
