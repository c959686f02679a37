#include "service/admin/restore.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "base/text.h"
#include "log/postgres/log.h"
#include "log/rocks/log.h"
#include "service/engine/restored.h"

namespace oncelog::service {
namespace {

namespace fs = std::filesystem;

// What comes in place of an imported run's lost end is no import, and must fire triggers.
Result<void> CutImportsToRuns(log::Log& log) {
  log::Batch cut;
  Result<void> read;
  const std::string table = Key(index::kImportedTo);
  const auto scanned = log.Scan(table, "", [&](std::string_view key, std::string_view seq) {
    const auto last = LastIn(log, index::RunOf(key, table));
    read = StatusOf(last);
    const std::optional<Event> event = last.value_or(std::nullopt);
    const Seq kept = event ? (*event)->seq() : 0;
    if (kept < ParseCount(seq)) cut.entries.push_back({std::string(key), std::to_string(kept)});
    return read.has_value();
  });
  if (!scanned || !read) return scanned ? read : scanned;
  return log::AppendAndWait(log, std::move(cut));
}

Result<std::size_t> MarkRestoredIn(Features features, const fs::path& data, Loss loss) {
  auto log = log::OpenRocksLog({.directory = data, .if_copy = log::IfCopy::kOpen});
  if (auto cut = log ? CutImportsToRuns(**log) : Fail(log); !cut) return Fail(cut);
  return MarkRestored(std::move(*log), features, std::make_shared<Clock>(), loss);
}

// In place, so that it works on a volume too. It stays a copy until all else is done.
Result<Repaired> RepairCopy(Features features, const fs::path& store, log::Position events) {
  const Result<std::size_t> restored = MarkRestoredIn(features, store, Loss::kAnywhere);
  if (auto adopted = restored ? log::AdoptStore(store) : Fail(restored); !adopted)
    return Fail(fmt::format("cannot repair {}", store.native()), adopted);
  Repaired repaired;
  repaired.salvaged.events = events;
  repaired.restored_runs = *restored;
  return repaired;
}

// A name beside `store` that no earlier try has used.
fs::path Beside(const fs::path& store, std::string_view what) {
  std::string stamp = FormatTime(Clock().Now());
  std::erase_if(stamp, [](char byte) { return byte == ':' || byte == '-' || byte == '.'; });
  return fmt::format("{}.{}-{}", store.native(), what, stamp);
}

// In one step, so that there is never a moment at which a server would find no store and make one.
Result<void> PutInPlace(const fs::path& data, const fs::path& other, unsigned flags) {
  const int parent = open(data.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const bool done =
      renameat2(AT_FDCWD, other.c_str(), AT_FDCWD, data.c_str(), flags) == 0 && fsync(parent) == 0;
  const std::string why = std::generic_category().message(errno);
  if (parent >= 0) close(parent);
  if (done) return {};
  return Fail(
      Code::kIo,
      "the new store was made in {}, but putting it in {} failed: {}; move it there yourself",
      other.native(), data.native(), why);
}

}  // namespace

Result<Restored> Restore(Features features, const fs::path& backups, std::uint32_t number,
                         const fs::path& data) {
  std::error_code error;
  const fs::path store = fs::weakly_canonical(log::Normalised(data), error);
  if (fs::exists(store, error) && !(fs::is_directory(store, error) && fs::is_empty(store, error))) {
    return Fail(Code::kInvalid,
                "{} is not empty, and a restore overwrites nothing; name a new directory",
                data.native());
  }
  if (data == ":memory:" || fs::exists(store.parent_path() / "OWNER", error)) {
    return Fail(Code::kInvalid,
                "a restore needs a directory of its own, outside any store or backups");
  }
  const fs::path other = Beside(store, "restoring");
  fs::create_directories(other, error);
  if (error) return Fail(Code::kIo, "cannot make {}: {}", other.native(), error.message());
  fs::permissions(other,
                  fs::exists(store, error) ? fs::status(store).permissions() : fs::perms::owner_all,
                  error);
  const Result<log::RestoredBackup> backup = log::RestoreBackup(backups, number, other);
  const Result<std::size_t> restored =
      backup ? MarkRestoredIn(features, other, Loss::kAfterBackup) : Fail(backup);
  if (!restored) {
    fs::remove_all(other, error);
    return Fail(restored);
  }
  // This replaces an empty directory, and no other.
  if (auto placed = PutInPlace(store, other, 0); !placed) return Fail(placed);
  return Restored{*backup, *restored};
}

Result<std::size_t> RepairPostgres(Features features, const std::string& url, bool nothing_lost) {
  const log::PostgresOptions options{
      .url = url, .alone = true, .gone_back = !nothing_lost, .create = false};
  auto opened = log::OpenPostgresLog(options);
  if (!opened) return Fail(opened);
  const std::shared_ptr<log::Log> log = std::move(*opened);
  const auto entry = log->GetEntry(log::kBarKey);
  if (!entry) return Fail(entry);
  const std::string bar = entry->value_or("");
  if (bar.starts_with(log::kArriving) || (nothing_lost && bar.starts_with(log::kMoved)))
    return log::Barred(bar);
  Result<std::size_t> restored =
      nothing_lost ? 0 : MarkRestored(log, features, options.clock, Loss::kAnywhere);
  if (!restored) return restored;
  const Result<void> lifted =
      log::AppendAndWait(*log, {{}, {}, {{std::string(log::kBarKey), std::nullopt}}});
  return lifted ? restored : Fail(lifted);
}

Result<Repaired> Repair(Features features, const fs::path& data) {
  std::error_code error;
  const fs::path store = fs::canonical(data, error);
  if (error)
    return Fail(Code::kInvalid, "there is no store in {}: {}", data.native(), error.message());
  const auto copy = log::RewindCopy(store);
  if (!copy) return Fail(copy);
  if (const std::optional<log::Position>& events = *copy) {
    Result<Repaired> repaired = RepairCopy(features, store, *events);
    if (repaired || repaired.error().code != Code::kCorrupt) return repaired;
  }

  // The new store is built under the name that the damaged one will get.
  const fs::path other = Beside(store, "damaged");
  const fs::path scratch = Beside(store, "scratch");

  const Result<log::Salvaged> salvaged =
      log::Salvage(store, other, scratch,
                   {Key(index::kSigningKey), Key(index::kConsumers), Key(index::kImportedTo),
                    Key(index::kErasedFirst)});
  fs::remove_all(scratch, error);
  const Result<std::size_t> restored =
      salvaged ? MarkRestoredIn(features, other, Loss::kAnywhere) : Fail(salvaged);
  if (!restored) {
    fs::remove_all(other, error);
    return Fail(fmt::format("cannot repair {}", data.native()), restored);
  }
  fs::permissions(other, fs::status(store).permissions(), error);
  if (auto exchanged = PutInPlace(store, other, RENAME_EXCHANGE); !exchanged)
    return Fail(exchanged);
  log::RetireStore(other);
  return Repaired{*salvaged, *restored, other};
}

}  // namespace oncelog::service
