#pragma once

#include <boost/asio/io_context.hpp>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/async.h"
#include "base/io/http_client.h"
#include "base/limits.h"
#include "base/memory_quota.h"
#include "server/tls.h"

// An HTTP/1.1 server on Beast that knows nothing of our routes. Use it on the thread of its
// context, which also serves connections.
namespace oncelog::server {

struct Request {
  std::string method;
  std::string target;
  std::string host;
  std::optional<std::string> origin;
  std::string content_type;
  std::string accept;
  std::string last_event_id;
  std::string authorization;
  bool has_body = false;
  std::string body;
  // Whether a reply would still reach whoever may have it. For a request that waits.
  std::function<bool()> wanted = [] { return true; };
};

struct Response {
  unsigned status = 200;
  std::string_view content_type = "application/json";
  std::string body = {};
  Headers headers = {};
  // If set, the body goes on with what this returns, until it returns nothing or the client leaves.
  std::function<asio::awaitable<std::optional<std::string>>()> more = {};
};

// RFC 9457.
Response Problem(const Error& error);

class HttpServer {
 public:
  struct Options {
    std::string listen;  // HOST:PORT.
    std::size_t connections_max = 10'000;
    std::shared_ptr<MemoryQuota> quota = std::make_shared<MemoryQuota>(512 * kMiB);
    bool loopback_only = true;
    Tls tls = nullptr;
    // Both are called on the connection's thread. This one may refuse a request before its body is
    // read.
    std::function<Result<void>(const Request&)> screen = {};
    std::function<asio::awaitable<Response>(Request&)> handle = {};
    std::size_t threads = 1;
  };

  static Result<std::unique_ptr<HttpServer>> Listen(asio::io_context& context, Options options);
  virtual ~HttpServer() = default;

  // With the real port.
  virtual std::string url() const = 0;
  virtual bool on_loopback() const = 0;
  // For the connections to come.
  virtual void SetTls(Tls tls) = 0;
  // Serves until Stop, and returns once the requests under way have their replies.
  virtual asio::awaitable<void> Serve() = 0;
  virtual void Stop() = 0;
};

}  // namespace oncelog::server
