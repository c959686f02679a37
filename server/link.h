#pragma once

#include "base/async.h"
//
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <memory>

namespace oncelog::server {

// A socket, with or without TLS, as one kind of stream.
struct Link {
  using Socket = asio::ip::tcp::socket;
  using executor_type = Socket::executor_type;
  using Signature = void(boost::system::error_code, std::size_t);

  executor_type get_executor() { return socket.get_executor(); }

  template <class Buffers, class Token>
  auto async_read_some(const Buffers& buffers, Token&& token) {
    const auto start = [this](auto handler, const Buffers& into) {
      tls ? tls->async_read_some(into, std::move(handler))
          : socket.async_read_some(into, std::move(handler));
    };
    return asio::async_initiate<Token, Signature>(start, token, buffers);
  }

  template <class Buffers, class Token>
  auto async_write_some(const Buffers& buffers, Token&& token) {
    const auto start = [this](auto handler, const Buffers& from) {
      tls ? tls->async_write_some(from, std::move(handler))
          : socket.async_write_some(from, std::move(handler));
    };
    return asio::async_initiate<Token, Signature>(start, token, buffers);
  }

  Socket socket;
  std::unique_ptr<asio::ssl::stream<Socket&>> tls = nullptr;
};

}  // namespace oncelog::server
