#pragma once

#include <atomic>
#include <cstddef>

#include "base/limits.h"

namespace oncelog::server {

// The memory of the bodies and replies that are under way. Large ones cannot take its last quarter,
// so a worker can report a result while they fill the rest.
class Budget {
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

  explicit Budget(std::size_t bytes_max) : bytes_max_(bytes_max) {}

  // Replaces `held` if `wanted` fits, and otherwise gives it back. Only from one thread.
  bool Exchange(Share& held, Share wanted) {
    bytes_ -= held.bytes;
    large_ -= held.large ? 1 : 0;
    const bool fits = Fits(wanted);
    held = fits ? wanted : Share();
    bytes_ += held.bytes;
    large_ += held.large ? 1 : 0;
    return fits;
  }

  // From any thread. A reply has no limit of its own, so one that is alone always fits.
  bool Fits(Share wanted) const {
    if (wanted.bytes == 0 || (wanted.large && large_ == 0 && wanted.bytes > bytes_max_ / 2))
      return true;
    return bytes_ + wanted.bytes <= (wanted.large ? bytes_max_ / 4 * 3 : bytes_max_);
  }

 private:
  const std::size_t bytes_max_;
  std::atomic<std::size_t> bytes_ = 0;
  std::atomic<std::size_t> large_ = 0;
};

}  // namespace oncelog::server
