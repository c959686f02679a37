#include "log/rocks_wal.h"

#include <rocksdb/file_system.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/limits.h"

namespace oncelog::log::rocks {
namespace {

using rocksdb::IOOptions;
using rocksdb::IOStatus;
using Debug = rocksdb::IODebugContext;

constexpr std::size_t kBlockBytes = 4 * kKiB;
constexpr std::size_t kBufferBytes = kMiB;

// Writes whole blocks, as direct I/O needs: the last is padded with zeros, and written again as it
// fills. The page cache would do the same.
class ZeroedWal final : public rocksdb::FSWritableFile {
 public:
  explicit ZeroedWal(std::unique_ptr<rocksdb::FSWritableFile> file) : file_(std::move(file)) {}

  using FSWritableFile::Append;
  IOStatus Append(const rocksdb::Slice& slice, const IOOptions& options, Debug* debug) override {
    IOStatus status;
    for (std::string_view bytes = slice.ToStringView(); status.ok() && !bytes.empty();) {
      const std::size_t held = size_ % kBlockBytes;
      const std::size_t end = held + bytes.copy(buffer_->data() + held, kBufferBytes - held);
      const std::size_t padded = (end + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
      std::fill(buffer_->data() + end, buffer_->data() + padded, '\0');
      status = file_->PositionedAppend({buffer_->data(), padded}, size_ - held, options, debug);
      bytes.remove_prefix(end - held);
      size_ += end - held;
      std::memmove(buffer_->data(), buffer_->data() + end - end % kBlockBytes, end % kBlockBytes);
    }
    return status;
  }

  IOStatus Sync(const IOOptions& options, Debug* debug) override {
    IOStatus status;
    if (size_ > zeroed_to_) {
      static const auto kZeros = std::make_unique<Buffer>();
      const std::uint64_t from = (size_ + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
      const std::size_t count = std::min(from / 2 / kBlockBytes * kBlockBytes, kBufferBytes);
      status = file_->PositionedAppend({kZeros->data(), count}, from, options, debug);
      zeroed_to_ = from + count;
    }
    return status.ok() ? file_->Sync(options, debug) : status;
  }

  std::uint64_t GetFileSize(const IOOptions& /*options*/, Debug* /*debug*/) override {
    return size_;
  }
  IOStatus Flush(const IOOptions& /*options*/, Debug* /*debug*/) override { return IOStatus::OK(); }
  IOStatus Close(const IOOptions& options, Debug* debug) override {
    return file_->Close(options, debug);
  }

 private:
  struct alignas(kBlockBytes) Buffer : std::array<char, kBufferBytes> {};

  const std::unique_ptr<rocksdb::FSWritableFile> file_;
  const std::unique_ptr<Buffer> buffer_ = std::make_unique<Buffer>();  // From the last block on.
  std::uint64_t size_ = 0;
  std::uint64_t zeroed_to_ = 0;
};

struct ZeroedWals final : rocksdb::FileSystemWrapper {
  using FileSystemWrapper::FileSystemWrapper;
  const char* Name() const override { return "ZeroedWals"; }

  IOStatus NewWritableFile(const std::string& path, const rocksdb::FileOptions& options,
                           std::unique_ptr<rocksdb::FSWritableFile>* file, Debug* debug) override {
    if (!path.ends_with(".log")) return target()->NewWritableFile(path, options, file, debug);
    rocksdb::FileOptions direct = options;
    direct.use_direct_writes = true;
    IOStatus status = target()->NewWritableFile(path, direct, file, debug);
    // Not every file system has direct I/O.
    if (!status.ok()) status = target()->NewWritableFile(path, options, file, debug);
    if (status.ok()) *file = std::make_unique<ZeroedWal>(std::move(*file));
    return status;
  }
};

struct ZeroingEnv final : rocksdb::EnvWrapper {
  explicit ZeroingEnv(rocksdb::Env& base) : EnvWrapper(&base) {
    file_system_ = std::make_shared<ZeroedWals>(base.GetFileSystem());
    system_clock_ = base.GetSystemClock();
  }
  const char* Name() const override { return "ZeroingEnv"; }
};

}  // namespace

std::unique_ptr<rocksdb::Env> WithZeroedWals(rocksdb::Env& base) {
  return std::make_unique<ZeroingEnv>(base);
}

}  // namespace oncelog::log::rocks
