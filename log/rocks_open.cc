#include "log/rocks_open.h"

#include <rocksdb/cache.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/slice_transform.h>
#include <rocksdb/table.h>
#include <spdlog/spdlog.h>

#include "log/rocks_layout.h"

namespace oncelog::log::rocks {
namespace {

namespace fs = std::filesystem;

// The default mode opens a WAL that is damaged in the middle, and silently drops all that follows.
constexpr auto kRecoveryMode = rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;

// In place of the file LOG, whose writer fails an assertion in Debian's build once the disk has
// failed.
struct WarningsOnly final : rocksdb::Logger {
  WarningsOnly() : Logger(rocksdb::WARN_LEVEL) {}
  using Logger::Logv;
  void LogHeader(const char* /*format*/, va_list /*arguments*/) override {}
  void Logv(const char* format, va_list arguments) override {
    std::array<char, 512> line{};
    if (std::vsnprintf(line.data(), line.size(), format, arguments) > 0)
      spdlog::warn("RocksDB: {}", Printable(line.data()));
  }
};

// A run's events, and its keys by type, arrive nearly in order. Remembering where the last went
// spares the memtable a search from its top.
struct TableAndRun final : rocksdb::SliceTransform {
  const char* Name() const override { return "TableAndRun"; }
  bool InDomain(const rocksdb::Slice& key) const override {
    return key[0] == kEvents || key[0] == kTypes;
  }
  rocksdb::Slice Transform(const rocksdb::Slice& key) const override {
    return key.ToStringView().substr(0, key.ToStringView().find('\0'));
  }
};

rocksdb::Options DatabaseOptions(const RocksOptions& wanted) {
  rocksdb::Options options;
  if (wanted.env != nullptr) options.env = wanted.env;
  options.create_if_missing = true;
  options.wal_recovery_mode = kRecoveryMode;
  options.max_bgerror_resume_count = 0;
  options.info_log = std::make_shared<WarningsOnly>();
  options.max_open_files = 1024;

  options.write_buffer_size = 32 * kMiB;
  options.max_write_buffer_number = 4;
  options.allow_concurrent_memtable_write = false;
  options.memtable_insert_with_hint_prefix_extractor = std::make_shared<TableAndRun>();
  options.level_compaction_dynamic_level_bytes = true;
  options.compression = rocksdb::kLZ4Compression;
  options.bottommost_compression = rocksdb::kZSTD;

  // Every append looks for an id that is nearly always new, so both kinds of table have filters.
  options.memtable_prefix_bloom_size_ratio = 0.02;
  options.memtable_whole_key_filtering = true;
  rocksdb::BlockBasedTableOptions table;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  table.block_size = 32 * kKiB;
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

// A new directory survives a power cut only once its parent has been synced.
Result<void> MakeDirectory(rocksdb::Env& env, const fs::path& directory) {
  if (env.FileExists(directory).ok()) return {};
  if (auto made = MakeDirectory(env, directory.parent_path()); !made) return made;
  std::unique_ptr<rocksdb::Directory> parent;
  rocksdb::Status status = env.CreateDirIfMissing(directory);
  if (status.ok()) status = env.NewDirectory(directory.parent_path(), &parent);
  if (status.ok()) status = parent->Fsync();
  if (!status.ok()) return ToFailure(status, "creating the data directory");
  return {};
}

// RocksDB would start afresh among other files, even among those of a store that lost CURRENT.
Result<void> CheckDirectory(rocksdb::Env& env, const fs::path& directory) {
  std::vector<std::string> names;
  if (const auto status = env.GetChildren(directory, &names); !status.ok()) {
    return ToFailure(status, "reading the data directory");
  }
  if (std::ranges::count(names, "CURRENT") > 0) return {};
  for (const std::string& name : names) {
    if (name.ends_with(".sst") ||
        (name.ends_with(".log") && ParseCount(fs::path(name).stem().native()))) {
      return Fail(Code::kCorrupt, "it holds {} but not the file CURRENT", name);
    }
  }
  return {};
}

Result<std::string> CreateIdentity(rocksdb::DB& db) {
  const std::unique_ptr<rocksdb::Iterator> any(db.NewIterator({}));
  any->SeekToFirst();
  if (any->Valid() || !any->status().ok()) {
    return Fail(Code::kCorrupt, "it is a RocksDB database, but not one of oncelog's");
  }
  std::string id = NewStoreId();
  rocksdb::WriteBatch batch;
  rocksdb::WriteOptions options;
  options.sync = true;
  rocksdb::Status status = batch.Put(Key(kMeta, "format"), std::to_string(kFormatVersion));
  if (status.ok()) status = batch.Put(Key(kMeta, "id"), id);
  if (status.ok()) status = db.Write(options, &batch);
  if (!status.ok()) return ToFailure(status, "creating it");
  return id;
}

Result<std::string> ReadIdentity(rocksdb::DB& db) {
  const auto format = GetValue(db, Key(kMeta, "format"));
  if (!format) return Fail(format);
  if (!*format) return CreateIdentity(db);
  if (ParseCount(**format) != kFormatVersion) {
    return Fail(Code::kInvalid,
                "it has format version {}, and this oncelog reads version {}; use a newer oncelog",
                Printable(**format, 20), kFormatVersion);
  }
  const auto id = GetValue(db, Key(kMeta, "id"));
  if (!id) return Fail(id);
  if (!*id) return Fail(Code::kCorrupt, "its id is missing");
  return **id;
}

// The last position, once the last chunk is seen to follow the one before and to have its events.
Result<Position> CheckTail(rocksdb::DB& db) {
  const std::unique_ptr<rocksdb::Iterator> chunks(db.NewIterator({}));
  const auto position = [&]() -> Position {
    const bool in_feed = chunks->Valid() && chunks->key().size() == 9 && chunks->key()[0] == kFeed;
    return in_feed ? LastNumber(chunks->key().ToStringView()) : 0;
  };
  chunks->SeekForPrev(Key(kFeed, ~Position{0}));
  const Position last = position();
  const std::string chunk = last > 0 ? chunks->value().ToString() : "";
  if (last > 0) chunks->Prev();
  if (!chunks->status().ok()) return ToFailure(chunks->status(), "reading the feed");
  const auto items = ParseFeedChunk(chunk);
  if (!items) return Fail(items);
  if (position() + items->size() != last) {
    return Fail(Code::kCorrupt, "the feed has a gap after position {}", position());
  }
  for (const FeedItem& item : *items) {
    const auto event = GetEvent(db, item.run, item.seq);
    if (!event) return Fail(event);
    if (!*event) return Fail(Code::kCorrupt, "event {} of run '{}' is missing", item.seq, item.run);
  }
  return last;
}

}  // namespace

Result<Store> OpenStore(const RocksOptions& options) {
  const rocksdb::Options database = DatabaseOptions(options);
  const fs::path directory =
      (fs::absolute(options.directory) / "").lexically_normal().parent_path();
  if (auto made = MakeDirectory(*database.env, directory); !made) return Fail(made);
  if (auto checked = CheckDirectory(*database.env, directory); !checked) return Fail(checked);

  rocksdb::DB* db = nullptr;
  const rocksdb::Status status = rocksdb::DB::Open(database, directory, &db);
  if (status.IsIOError() && status.ToString().find("/LOCK: ") != std::string::npos) {
    return Fail(Code::kIo, "another server seems to have it open ({})", status.ToString());
  }
  if (!status.ok()) return ToFailure(status, "RocksDB refused it");
  Store store{std::unique_ptr<rocksdb::DB>(db), ""};
  // RocksDB changes some options silently.
  ONCELOG_ASSERT(db->GetDBOptions().wal_recovery_mode == kRecoveryMode);
  ONCELOG_ASSERT(db->GetDBOptions().paranoid_checks && !db->GetDBOptions().manual_wal_flush);

  const Result<std::string> id = ReadIdentity(*db);
  if (!id) return Fail(id);
  const Result<Position> last = CheckTail(*db);
  if (!last) return Fail(last);
  store.id = *id;
  store.last = *last;
  return store;
}

}  // namespace oncelog::log::rocks
