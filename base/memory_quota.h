#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>

#include "base/limits.h"
#include "base/result.h"

namespace oncelog {

// The memory of the bodies and replies that are under way. Large ones cannot take its last quarter,
// so a worker can report a result while they fill the rest. Thread-safe.
class MemoryQuota {
 public:
  // So much of each is part of a connection's own cost.
  static constexpr std::size_t kFreeBytes = 8 * kKiB;
  // A large body is copied as it is checked, encoded and written.
  static constexpr std::size_t kBodyCopies = 4;

  // What one connection holds.
  struct Share {
    std::size_t bytes = 0;
    bool large = false;
  };
  static Share ForReply(std::size_t bytes) {
    return {bytes > kFreeBytes ? bytes : 0, bytes > kLightBytesMax};
  }
  static Share ForBody(std::size_t bytes) {
    return bytes > kLightBytesMax ? Share{kBodyCopies * bytes, true} : ForReply(bytes);
  }

  explicit MemoryQuota(std::size_t bytes_max) : bytes_max_(bytes_max) {}

  // Replaces `held` if `wanted` fits, and otherwise gives it back.
  bool Exchange(Share& held, Share wanted) {
    if (held.bytes == 0 && wanted.bytes == 0) return true;
    const std::lock_guard lock(mutex_);
    bytes_ -= held.bytes;
    large_ -= held.large ? 1 : 0;
    // A reply has no limit of its own, so a huge one fits when it is alone.
    const bool fits = wanted.bytes == 0 || (large_ == 0 && wanted.bytes > bytes_max_ / 2) ||
                      bytes_ + wanted.bytes <= (wanted.large ? bytes_max_ / 4 * 3 : bytes_max_);
    held = fits ? wanted : Share();
    bytes_ += held.bytes;
    large_ += held.large ? 1 : 0;
    if (!fits) ++shortages_;
    return fits;
  }

  // How often something has not fitted.
  std::uint64_t shortages() const { return shortages_; }

 private:
  const std::size_t bytes_max_;
  std::mutex mutex_;
  std::size_t bytes_ = 0;
  std::size_t large_ = 0;
  std::atomic<std::uint64_t> shortages_ = 0;
};

// Holds a share for a reply while it is built, and stops the read once there is no room for it.
class Meter {
 public:
  // With no quota there is always room.
  explicit Meter(MemoryQuota* quota) : quota_(quota) {}
  ~Meter() { Reset(); }
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;

  // Each byte that is read is there twice: as an event, and in the reply.
  Result<void> Count(std::size_t bytes) {
    bytes_ += bytes;
    if (quota_ == nullptr || bytes_ <= kLightBytesMax || 2 * bytes_ <= share_.bytes ||
        quota_->Exchange(share_, MemoryQuota::ForReply(2 * bytes_ + 4 * kLightBytesMax))) {
      return {};
    }
    return Fail(Code::kOverloaded,
                "the server has too many large replies under way; send it again");
  }

  void Reset() {
    bytes_ = 0;
    if (quota_ != nullptr) quota_->Exchange(share_, {});
  }

 private:
  MemoryQuota* const quota_;
  MemoryQuota::Share share_;
  std::size_t bytes_ = 0;
};

}  // namespace oncelog
