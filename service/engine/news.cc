#include "service/engine/news.h"

#include <atomic>
#include <boost/asio/post.hpp>

namespace oncelog::service {

struct News::Waiter {
  explicit Waiter(const asio::any_io_executor& own) : executor(own), signal(own) {}
  asio::any_io_executor executor;
  Signal signal;
  std::atomic<bool> woken = false;  // Spares a post for each of many appends in a row.
};

News::Subscription::Subscription(News& news, const std::string& run,
                                 const asio::any_io_executor& executor)
    : news_(news) {
  const std::lock_guard lock(news.mutex_);
  place_ = news.waiters_.emplace(run, std::make_shared<Waiter>(executor));
}

News::Subscription::~Subscription() {
  const std::lock_guard lock(news_.mutex_);
  news_.waiters_.erase(place_);
}

asio::awaitable<bool> News::Subscription::Wait(Deadline deadline) {
  if (news_.closed()) co_return false;
  Waiter& waiter = *place_->second;
  const bool raised = co_await waiter.signal.Wait(deadline);
  waiter.woken = false;
  co_return raised;
}

bool News::Subscription::first() const {
  const std::lock_guard lock(news_.mutex_);
  return place_ == news_.waiters_.begin() || std::prev(place_)->first != place_->first;
}

void News::Wake(const std::shared_ptr<Waiter>& waiter) {
  if (!waiter->woken.exchange(true))
    asio::post(waiter->executor, [waiter] { waiter->signal.Raise(); });
}

void News::Grew(std::string_view run) {
  Tell(run);
  Tell("");
}

void News::Tell(std::string_view topic) {
  const std::lock_guard lock(mutex_);
  for (auto [next, end] = waiters_.equal_range(topic); next != end; ++next) Wake(next->second);
}

void News::TellOneOfEach(std::string_view prefix) {
  const std::lock_guard lock(mutex_);
  for (auto next = waiters_.lower_bound(prefix);
       next != waiters_.end() && next->first.starts_with(prefix);) {
    const auto end = waiters_.upper_bound(next->first);
    next = std::find_if(next, end, [](const auto& reader) { return !reader.second->woken; });
    if (next != end) Wake(next->second);
    next = end;
  }
}

void News::TellAll() {
  const std::lock_guard lock(mutex_);
  for (const auto& [topic, waiter] : waiters_) Wake(waiter);
}

void News::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  for (const auto& [topic, waiter] : waiters_) Wake(waiter);
}

bool News::closed() const {
  const std::lock_guard lock(mutex_);
  return closed_;
}

}  // namespace oncelog::service
