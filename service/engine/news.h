#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "base/signal.h"

namespace oncelog::service {

// Wakes the readers that wait for a run, or for the feed, to grow. Thread-safe.
class News {
  struct Waiter;
  using Waiters = std::multimap<std::string, std::shared_ptr<Waiter>, std::less<>>;

 public:
  // Hears of all that follows its making, so a reader subscribes first and reads second.
  class Subscription {
   public:
    // An empty run stands for the feed.
    Subscription(News& news, const std::string& run, const asio::any_io_executor& executor);
    ~Subscription();
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;

    // False at the deadline, and once the news has closed.
    asio::awaitable<bool> Wait(Deadline deadline);
    // Whether it is the oldest of its topic.
    bool first() const;

   private:
    News& news_;
    Waiters::iterator place_;
  };

  void Grew(std::string_view run);
  // For a topic that is no run, and so is nothing to the feed.
  void Tell(std::string_view topic);
  // In each topic that begins so, only the oldest reader that has not been told yet.
  void TellOneOfEach(std::string_view prefix);
  void TellAll();
  // Ends every wait, now and later.
  void Close();
  bool closed() const;

 private:
  static void Wake(const std::shared_ptr<Waiter>& waiter);

  mutable std::mutex mutex_;
  Waiters waiters_;
  bool closed_ = false;
};

}  // namespace oncelog::service
