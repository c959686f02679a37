#pragma once

#include <boost/asio/steady_timer.hpp>
#include <chrono>

#include "base/async.h"

namespace oncelog {

using Deadline = std::chrono::steady_clock::time_point;

inline Deadline After(std::int64_t milliseconds) {
  return std::chrono::steady_clock::now() + std::chrono::milliseconds(milliseconds);
}

// Lets one coroutine wait until something has happened. Use it on its executor's one thread only.
class Signal {
 public:
  explicit Signal(const asio::any_io_executor& executor) : timer_(executor) {}

  void Raise();
  // False if the deadline came first. A Raise before the wait counts; each is consumed once.
  asio::awaitable<bool> Wait(Deadline deadline = Deadline::max());

 private:
  asio::steady_timer timer_;
  bool raised_ = false;
};

asio::awaitable<void> SleepUntil(Deadline deadline);

}  // namespace oncelog
