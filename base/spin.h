#pragma once

#include <chrono>

namespace oncelog {

// Waking a thread can take as long as a quick sync, and a lone client would pay that twice for each
// append. So a wait stays awake for a moment, but only while waits do end within that moment.
class Spin {
 public:
  // A wait begins.
  void Begin() { until_ = std::chrono::steady_clock::now() + kMoment; }
  bool StayAwake() const { return worth_it_ && std::chrono::steady_clock::now() < until_; }
  void End() { worth_it_ = std::chrono::steady_clock::now() < until_; }

 private:
  static constexpr std::chrono::microseconds kMoment{500};

  std::chrono::steady_clock::time_point until_;
  bool worth_it_ = false;
};

}  // namespace oncelog
