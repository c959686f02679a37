#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "base/result.h"

namespace oncelog::service {

// The fate of one batch, for all the replies that rest on it. Thread-safe.
class Commit {
 public:
  void Finish(const Result<void>& result) {
    std::vector<std::function<void()>> waiting;
    {
      const std::lock_guard lock(mutex_);
      result_ = result;
      finished_ = true;
      waiting.swap(waiting_);
    }
    for (const auto& wake : waiting) wake();
  }

  // Nothing while the batch is under way.
  std::optional<bool> succeeded() const {
    return finished_ ? std::optional(result_.has_value()) : std::nullopt;
  }
  // Only once it has finished.
  const Result<void>& result() const { return result_; }

  // Calls `wake` once there is a result: at once, or from the thread that writes.
  void WhenDone(std::function<void()> wake) {
    std::unique_lock lock(mutex_);
    if (!finished_) return waiting_.push_back(std::move(wake));
    lock.unlock();
    wake();
  }

 private:
  std::mutex mutex_;
  Result<void> result_;
  std::atomic<bool> finished_ = false;
  std::vector<std::function<void()>> waiting_;
};

}  // namespace oncelog::service
