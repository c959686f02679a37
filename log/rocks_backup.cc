#include "log/rocks_backup.h"

#include <rocksdb/utilities/backup_engine.h>

#include <algorithm>

#include "base/text.h"
#include "log/rocks_layout.h"
#include "log/rocks_store.h"

namespace oncelog::log {
namespace {

// RocksDB deletes whatever it does not know in the folders that it uses.
Result<void> MakeBackupDirectory(const std::filesystem::path& directory,
                                 const std::filesystem::path& data) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::path within =
      fs::weakly_canonical(directory, error).lexically_relative(fs::weakly_canonical(data, error));
  if (!within.empty() && *within.begin() != "..") {
    return Fail(Code::kInvalid, "{} is inside the store; choose another directory",
                directory.native());
  }
  if (fs::create_directories(directory, error))
    fs::permissions(directory, fs::perms::owner_all, error);
  if (error) return Fail(Code::kInvalid, "cannot make {}: {}", directory.native(), error.message());
  if (fs::is_empty(directory, error) || fs::exists(directory / "shared_checksum", error)) {
    fs::create_directory(directory / "shared_checksum", error);
    return {};
  }
  return Fail(Code::kInvalid, "{} holds other files; choose an empty directory, or one of backups",
              directory.native());
}

}  // namespace

Result<BackupInfo> rocks::Backup(Store& store, const std::filesystem::path& directory,
                                 std::uint32_t keep) {
  if (auto made = MakeBackupDirectory(directory, store.directory()); !made) return Fail(made);
  rocksdb::Env& env = *rocksdb::Env::Default();
  const Result<Ownership> owned = Own(env, directory);
  if (!owned)
    return Fail(Code::kOverloaded, "another backup to {} is under way", directory.native());
  const auto held = store.Hold();
  if (!held) return Fail(held);

  rocksdb::BackupEngineOptions options(directory);
  // The flush takes in all that was acknowledged, and the WAL could hold what never will be.
  options.backup_log_files = false;
  rocksdb::BackupEngine* opened = nullptr;
  rocksdb::Status status = rocksdb::BackupEngine::Open(options, &env, &opened);
  const std::unique_ptr<rocksdb::BackupEngine> engine(opened);
  std::vector<rocksdb::BackupInfo> earlier;
  if (status.ok()) engine->GetBackupInfo(&earlier);
  // A restore takes the latest, and `keep` deletes the oldest, whosever they are.
  const Lineage& lineage = store.lineage();
  for (const rocksdb::BackupInfo& other : earlier) {
    if (other.app_metadata == lineage.id || lineage.earlier.contains(other.app_metadata)) continue;
    return Fail(Code::kInvalid, "{} holds backups of another store; choose another directory",
                directory.native());
  }

  rocksdb::CreateBackupOptions create;
  create.flush_before_backup = true;
  rocksdb::BackupID number = 0;
  rocksdb::BackupInfo info;
  if (status.ok())
    status = engine->CreateNewBackupWithMetadata(create, &held->db, lineage.id, &number);
  // This reads the files that it shares with earlier backups too, which may have rotted since.
  if (status.ok()) status = engine->VerifyBackup(number, /*verify_with_checksum=*/true);
  if (status.ok()) status = engine->GetBackupInfo(number, &info);
  if (status.ok()) status = SyncDirectory(env, Normalised(directory).parent_path());
  if (status.ok() && keep > 0) status = engine->PurgeOldBackups(keep);
  if (status.ok()) return BackupInfo{number, info.size};
  return Fail(status.IsNoSpace() ? Code::kDiskFull : Code::kIo, "backing up to {}: {}{}",
              directory.native(), status.ToString(),
              status.IsCorruption() ? "; back up to a new directory" : "");
}

Result<RestoredBackup> RestoreBackup(const std::filesystem::path& backups, std::uint32_t number,
                                     const std::filesystem::path& data) {
  rocksdb::Env& env = *rocksdb::Env::Default();
  const Failure none = Fail(Code::kInvalid, "{} holds no backup", backups.native());
  if (!env.FileExists(backups / "meta").ok()) return none;
  rocksdb::BackupEngineReadOnly* opened = nullptr;
  rocksdb::Status status =
      rocksdb::BackupEngineReadOnly::Open(rocksdb::BackupEngineOptions(backups), &env, &opened);
  const std::unique_ptr<rocksdb::BackupEngineReadOnly> engine(opened);
  if (status.ok() && number == 0) {
    // An older backup must not silently stand in for a damaged latest one.
    std::vector<rocksdb::BackupID> all;
    std::vector<rocksdb::BackupInfo> good;
    engine->GetCorruptedBackups(&all);
    engine->GetBackupInfo(&good);
    for (const rocksdb::BackupInfo& info : good) all.push_back(info.backup_id);
    // Nor for one that has lost its list of files, or was never finished.
    std::vector<std::string> folders;
    env.GetChildren(backups / "private", &folders).PermitUncheckedError();
    for (const std::string& name : folders) all.push_back(ParseCount(name).value_or(0));
    if (all.empty()) return none;
    number = std::ranges::max(all);
  }
  // Unless asked, it compares only sizes.
  if (status.ok()) status = engine->VerifyBackup(number, /*verify_with_checksum=*/true);
  if (status.ok()) status = engine->RestoreDBFromBackup(number, data, data);
  if (!status.ok()) {
    return Fail(Code::kIo, "backup {} in {} cannot be restored: {}. --backup chooses another",
                number, backups.native(), status.ToString());
  }

  // A mark of zero has the whole feed checked.
  if (auto mark = rocks::HighWater::Create(env, data, {}); !mark) return Fail(mark);
  const auto store = rocks::Store::Open({data});
  if (!store) return Fail(store);
  const Position last = (*store)->last_at_open();
  if (auto set = (*store)->SetLineage((*store)->lineage().GoneBackTo(last)); !set) return Fail(set);
  return RestoredBackup{number, last};
}

}  // namespace oncelog::log
