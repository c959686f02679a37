#include "tests/simulation/disk.h"

#include <rocksdb/file_system.h>
#include <rocksdb/system_clock.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <set>
#include <utility>

#include "tests/simulation/node.h"

namespace oncelog::test {

using rocksdb::FileOptions;
using rocksdb::IOOptions;
using rocksdb::IOStatus;
using rocksdb::Slice;

namespace {

// None, all or some.
std::size_t Surviving(Dice& dice, std::size_t count) {
  const std::size_t choice = dice.Below(4);
  if (choice == 0) return 0;
  return choice == 1 ? count : dice.Below(count + 1);
}

// After a flush has failed RocksDB sleeps for a second, which would be most of a simulation's time.
class LightSleeper final : public rocksdb::SystemClockWrapper {
 public:
  LightSleeper() : SystemClockWrapper(rocksdb::SystemClock::Default()) {}
  const char* Name() const override { return "LightSleeper"; }
  void SleepForMicroseconds(int time) override {
    target_->SleepForMicroseconds(std::min(time, 1'000));
  }
};

class DiskEnv final : public rocksdb::EnvWrapper {
 public:
  explicit DiskEnv(const std::shared_ptr<rocksdb::FileSystem>& files)
      : EnvWrapper(rocksdb::NewCompositeEnv(files)) {
    file_system_ = files;
    system_clock_ = std::make_shared<LightSleeper>();
  }
  const char* Name() const override { return "DiskEnv"; }
};

}  // namespace

class Disk::Files final : public rocksdb::FileSystem {
  using Debug = rocksdb::IODebugContext;
  using Lock = std::unique_lock<std::mutex>;
  using Path = std::filesystem::path;

 public:
  Files(Dice dice, Ignore ignore) : dice_(dice), ignore_(ignore) {}
  const char* Name() const override { return "SimulatedDisk"; }

  IOStatus NewSequentialFile(const std::string& path, const FileOptions&,
                             std::unique_ptr<rocksdb::FSSequentialFile>* file, Debug*) override {
    return Open<Sequential>(path, *file);
  }
  IOStatus NewRandomAccessFile(const std::string& path, const FileOptions&,
                               std::unique_ptr<rocksdb::FSRandomAccessFile>* file,
                               Debug*) override {
    return Open<RandomAccess>(path, *file);
  }
  // As on POSIX, it makes no file.
  IOStatus NewRandomRWFile(const std::string& path, const FileOptions&,
                           std::unique_ptr<rocksdb::FSRandomRWFile>* file, Debug*) override {
    return Open<ReadWrite>(path, *file);
  }
  IOStatus NewDirectory(const std::string& path, const IOOptions&,
                        std::unique_ptr<rocksdb::FSDirectory>* directory, Debug*) override {
    return Open<Directory>(path, *directory);
  }
  IOStatus NewWritableFile(const std::string& path, const FileOptions&,
                           std::unique_ptr<rocksdb::FSWritableFile>* file, Debug*) override {
    const IOStatus made = Make(path, false, true);
    return made.ok() ? Open<Writable>(path, *file) : made;
  }
  IOStatus ReopenWritableFile(const std::string& path, const FileOptions&,
                              std::unique_ptr<rocksdb::FSWritableFile>* file, Debug*) override {
    const IOStatus made = Make(path, false);
    return made.ok() ? Open<Writable>(path, *file) : made;
  }
  IOStatus CreateDirIfMissing(const std::string& path, const IOOptions&, Debug*) override {
    return Make(path, true);
  }
  IOStatus CreateDir(const std::string& path, const IOOptions& options, Debug* debug) override {
    return FileExists(path, options, debug).ok() ? IOStatus::IOError(path, "File exists")
                                                 : Make(path, true);
  }
  IOStatus DeleteDir(const std::string& path, const IOOptions&, Debug*) override {
    return Move(path, "");
  }
  IOStatus DeleteFile(const std::string& path, const IOOptions&, Debug*) override {
    return Move(path, "");
  }
  IOStatus RenameFile(const std::string& from, const std::string& to, const IOOptions&,
                      Debug*) override {
    if (Path(from).parent_path() == Path(to).parent_path()) return Move(from, Path(to).filename());
    return IOStatus::NotSupported("renaming into another directory");
  }

  IOStatus FileExists(const std::string& path, const IOOptions&, Debug*) override {
    return Look(path, [](const Node&) {}).ok() ? IOStatus::OK() : IOStatus::NotFound();
  }
  IOStatus GetChildren(const std::string& path, const IOOptions&, std::vector<std::string>* names,
                       Debug*) override {
    names->clear();
    const IOStatus found = Look(path, [&](const Node& node) {
      for (const auto& entry : node.entries()) names->push_back(entry.first);
    });
    return found.ok() ? found : IOStatus::NotFound();
  }
  IOStatus GetFileSize(const std::string& path, const IOOptions&, std::uint64_t* size,
                       Debug*) override {
    return Look(path, [&](const Node& node) { *size = node.bytes().size(); });
  }
  IOStatus GetFileModificationTime(const std::string& path, const IOOptions&, std::uint64_t* time,
                                   Debug*) override {
    return Look(path, [&](const Node&) { *time = 0; });
  }
  IOStatus IsDirectory(const std::string& path, const IOOptions&, bool* is, Debug*) override {
    return Look(path, [&](const Node& node) { *is = node.is_directory(); });
  }
  IOStatus GetFreeSpace(const std::string&, const IOOptions&, std::uint64_t* bytes,
                        Debug*) override {
    const Lock lock(mutex_);
    *bytes = struck_ == Fault::kNoSpace ? 0 : std::uint64_t{1} << 40;
    return IOStatus::OK();
  }
  IOStatus GetAbsolutePath(const std::string& path, const IOOptions&, std::string* absolute,
                           Debug*) override {
    *absolute = path;
    return IOStatus::OK();
  }
  IOStatus GetTestDirectory(const IOOptions&, std::string*, Debug*) override {
    return IOStatus::NotSupported("a test directory");
  }

  IOStatus LockFile(const std::string& path, const IOOptions&, rocksdb::FileLock** held,
                    Debug*) override {
    *held = nullptr;
    if (IOStatus made = Make(path, false); !made.ok()) return made;
    const Lock lock(mutex_);
    if (!locked_.insert(path).second) return IOStatus::IOError(path, "No locks available");
    *held = new HeldLock(path);
    return IOStatus::OK();
  }
  IOStatus UnlockFile(rocksdb::FileLock* held, const IOOptions&, Debug*) override {
    const std::unique_ptr<HeldLock> owned(static_cast<HeldLock*>(held));
    const Lock lock(mutex_);
    locked_.erase(owned->path);
    return IOStatus::OK();
  }

 private:
  friend class Disk;

  struct HeldLock final : rocksdb::FileLock {
    explicit HeldLock(std::string locked) : path(std::move(locked)) {}
    const std::string path;
  };

  // An open file or directory, which outlives its name.
  struct Handle {
    IOStatus Read(std::size_t offset, std::size_t size, Slice* result, char* scratch) const {
      const Lock lock(files.mutex_);
      const std::string& bytes = node->bytes();
      *result = Slice(scratch, offset < bytes.size() ? bytes.copy(scratch, size, offset) : 0);
      return IOStatus::OK();
    }
    std::size_t Size() const {
      const Lock lock(files.mutex_);
      return node->bytes().size();
    }
    IOStatus Write(std::size_t offset, const Slice& bytes) const {
      const Lock lock(files.mutex_);
      const Fault before = files.struck_;
      IOStatus status = files.Pass(path, offset + bytes.size() > node->bytes().size());
      if (status.ok()) {
        node->Write(offset, bytes.ToStringView());
      } else if (files.struck_ != before) {
        node->Write(offset, bytes.ToStringView().substr(0, files.dice_.Below(bytes.size() + 1)));
      }
      return status;
    }
    IOStatus Truncate(std::size_t size) const {
      const Lock lock(files.mutex_);
      IOStatus status = files.Pass(path, size > node->bytes().size());
      if (status.ok()) node->Truncate(size);
      return status;
    }
    IOStatus Sync() const {
      Lock lock(files.mutex_);
      const bool wal = path.ends_with(".log");
      // Not for ever: whoever holds it may need a lock that this thread has.
      if (wal) {
        files.released_.wait_for(lock, std::chrono::milliseconds(100),
                                 [&] { return !files.held_; });
      }
      IOStatus status = files.Pass(path, true);
      const bool ignored = wal ? files.ignore_ == Ignore::kWalSyncs
                               : node->is_directory() && files.ignore_ == Ignore::kDirectorySyncs;
      if (status.ok() && !ignored) node->Sync();
      return status;
    }

    Files& files;
    std::string path;
    std::shared_ptr<Node> node;
  };

  template <class Interface>
  struct Opened : Interface {
    explicit Opened(Handle opened) : handle(std::move(opened)) {}
    const Handle handle;
  };

  struct Sequential final : Opened<rocksdb::FSSequentialFile> {
    using Opened::Opened;
    IOStatus Read(std::size_t size, const IOOptions&, Slice* result, char* scratch,
                  Debug*) override {
      IOStatus status = handle.Read(offset, size, result, scratch);
      offset += result->size();
      return status;
    }
    IOStatus Skip(std::uint64_t size) override {
      offset += size;
      return IOStatus::OK();
    }
    std::size_t offset = 0;
  };

  struct RandomAccess final : Opened<rocksdb::FSRandomAccessFile> {
    using Opened::Opened;
    IOStatus Read(std::uint64_t offset, std::size_t size, const IOOptions&, Slice* result,
                  char* scratch, Debug*) const override {
      return handle.Read(offset, size, result, scratch);
    }
  };

  struct Writable final : Opened<rocksdb::FSWritableFile> {
    using FSWritableFile::Append;
    using Opened::Opened;
    IOStatus Append(const Slice& bytes, const IOOptions&, Debug*) override {
      return handle.Write(handle.Size(), bytes);
    }
    IOStatus Truncate(std::uint64_t size, const IOOptions&, Debug*) override {
      return handle.Truncate(size);
    }
    std::uint64_t GetFileSize(const IOOptions&, Debug*) override { return handle.Size(); }
    IOStatus Sync(const IOOptions&, Debug*) override { return handle.Sync(); }
    bool IsSyncThreadSafe() const override { return true; }
    IOStatus Flush(const IOOptions&, Debug*) override { return IOStatus::OK(); }
    IOStatus Close(const IOOptions&, Debug*) override { return IOStatus::OK(); }
  };

  struct ReadWrite final : Opened<rocksdb::FSRandomRWFile> {
    using Opened::Opened;
    IOStatus Read(std::uint64_t offset, std::size_t size, const IOOptions&, Slice* result,
                  char* scratch, Debug*) const override {
      return handle.Read(offset, size, result, scratch);
    }
    IOStatus Write(std::uint64_t offset, const Slice& bytes, const IOOptions&, Debug*) override {
      return handle.Write(offset, bytes);
    }
    IOStatus Sync(const IOOptions&, Debug*) override { return handle.Sync(); }
    IOStatus Flush(const IOOptions&, Debug*) override { return IOStatus::OK(); }
    IOStatus Close(const IOOptions&, Debug*) override { return IOStatus::OK(); }
  };

  struct Directory final : Opened<rocksdb::FSDirectory> {
    using Opened::Opened;
    IOStatus Fsync(const IOOptions&, Debug*) override { return handle.Sync(); }
    IOStatus Close(const IOOptions&, Debug*) override { return IOStatus::OK(); }
  };

  static IOStatus Missing(const std::string& path) {
    return IOStatus::PathNotFound(path, "No such file or directory");
  }

  // Under the lock.
  std::shared_ptr<Node> Find(const Path& path) const {
    std::shared_ptr<Node> node = root_;
    for (const Path& name : path.relative_path()) {
      if (name.empty()) continue;
      const auto found = node->entries().find(name);
      if (found == node->entries().end()) return nullptr;
      node = found->second;
    }
    return node;
  }

  // Under the lock: whether a change or a sync may go ahead.
  IOStatus Pass(const std::string& path, bool needs_room) {
    // RocksDB's diary fails along with the rest, but is too long-winded to count.
    if (!path.ends_with("/LOG") && operations_++ == planned_at_ && planned_ != Fault::kNone) {
      struck_ = std::exchange(planned_, Fault::kNone);
      if (struck_ == Fault::kBlip) return IOStatus::IOError(path, "Input/output error");
    }
    if (struck_ == Fault::kNone || struck_ == Fault::kBlip) return IOStatus::OK();
    if (struck_ != Fault::kNoSpace) return IOStatus::IOError(path, "Input/output error");
    if (!needs_room) return IOStatus::OK();
    IOStatus full = IOStatus::NoSpace(path, "No space left on device");
    full.SetRetryable(true);  // As RocksDB's own file system does.
    return full;
  }

  IOStatus Look(const std::string& path, const std::function<void(const Node&)>& visit) {
    const Lock lock(mutex_);
    const std::shared_ptr<Node> node = Find(path);
    if (!node) return Missing(path);
    visit(*node);
    return IOStatus::OK();
  }

  template <class File, class Interface>
  IOStatus Open(const std::string& path, std::unique_ptr<Interface>& file) {
    file.reset();
    const Lock lock(mutex_);
    std::shared_ptr<Node> node = Find(path);
    if (!node) return Missing(path);
    file = std::make_unique<File>(Handle{*this, path, std::move(node)});
    return IOStatus::OK();
  }

  IOStatus Make(const Path& path, bool directory, bool emptied = false) {
    const Lock lock(mutex_);
    const std::shared_ptr<Node> node = Find(path);
    if (node && !emptied) return IOStatus::OK();
    const std::shared_ptr<Node> parent = Find(path.parent_path());
    if (!parent) return Missing(path);
    if (IOStatus status = Pass(path, !node); !status.ok()) return status;
    if (node) {
      node->Truncate(0);
    } else {
      Node::Entries entries = parent->entries();
      entries[path.filename()] = std::make_shared<Node>(directory);
      parent->SetEntries(std::move(entries));
    }
    return IOStatus::OK();
  }

  // To no name, it deletes.
  IOStatus Move(const Path& path, const std::string& name) {
    const Lock lock(mutex_);
    const std::shared_ptr<Node> node = Find(path);
    if (!node) return Missing(path);
    if (IOStatus status = Pass(path, false); !status.ok()) return status;
    const std::shared_ptr<Node> parent = Find(path.parent_path());
    Node::Entries entries = parent->entries();
    entries.erase(path.filename());
    if (!name.empty()) entries[name] = node;
    parent->SetEntries(std::move(entries));
    return IOStatus::OK();
  }

  std::mutex mutex_;
  std::condition_variable released_;
  bool held_ = false;
  Dice dice_;
  const Ignore ignore_;
  const std::shared_ptr<Node> root_ = std::make_shared<Node>(true);
  std::set<std::string> locked_;
  std::size_t operations_ = 0;
  std::size_t planned_at_ = 0;
  Fault planned_ = Fault::kNone;
  Fault struck_ = Fault::kNone;
};

Disk::Disk(Dice dice, Ignore ignore)
    : files_(std::make_shared<Files>(dice, ignore)), env_(std::make_unique<DiskEnv>(files_)) {}

Disk::~Disk() = default;

void Disk::Plan(Fault fault, std::size_t operations) {
  const std::lock_guard lock(files_->mutex_);
  files_->planned_ = fault;
  files_->planned_at_ = files_->operations_ + operations;
}

Disk::Fault Disk::struck() const {
  const std::lock_guard lock(files_->mutex_);
  return files_->struck_;
}

std::size_t Disk::operations() const {
  const std::lock_guard lock(files_->mutex_);
  return files_->operations_;
}

void Disk::Mend(bool worst) {
  const std::lock_guard lock(files_->mutex_);
  if (files_->struck_ == Fault::kPowerCut)
    files_->root_->LosePower(
        [&](std::size_t count) { return worst ? 0 : Surviving(files_->dice_, count); });
  files_->struck_ = files_->planned_ = Fault::kNone;
}

bool Disk::Holds(std::string_view bytes) const {
  const std::lock_guard lock(files_->mutex_);
  return files_->root_->Holds(bytes);
}

void Disk::Hold(bool held) {
  const std::lock_guard lock(files_->mutex_);
  files_->held_ = held;
  files_->released_.notify_all();
}

}  // namespace oncelog::test
