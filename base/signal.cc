#include "base/signal.h"

#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace oncelog {

void Signal::Raise() {
  raised_ = true;
  timer_.cancel();
}

asio::awaitable<bool> Signal::Wait(Deadline deadline) {
  if (!raised_) {
    boost::system::error_code cancelled;
    timer_.expires_at(deadline);
    co_await timer_.async_wait(asio::redirect_error(asio::use_awaitable, cancelled));
  }
  co_return std::exchange(raised_, false);
}

asio::awaitable<void> SleepUntil(Deadline deadline) {
  Signal never(co_await asio::this_coro::executor);
  co_await never.Wait(deadline);
}

}  // namespace oncelog
