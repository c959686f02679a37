#pragma once

// <utility> must come first: Boost 1.81's awaitable.hpp uses std::exchange without it.
#include <utility>
//
#include <boost/asio/awaitable.hpp>

#include "base/result.h"

namespace oncelog {

namespace asio = boost::asio;

// A coroutine that can fail. Its reference arguments must outlive the await.
template <class T>
using Async = asio::awaitable<Result<T>>;

}  // namespace oncelog
