#include "server/http.h"

#include <spdlog/spdlog.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/string.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <list>

#include "base/json_writer.h"
#include "base/signal.h"

namespace oncelog::server {
namespace {

namespace beast = boost::beast;
namespace http = beast::http;
using asio::ip::tcp;
using boost::system::error_code;
using Parser = http::request_parser<http::string_body>;

constexpr std::size_t kHeaderBytesMax = 16 * kKiB;
// How long a client may take: between requests, over one body or reply, and to take a refusal.
constexpr std::int64_t kIdleMs = 600'000;
constexpr std::int64_t kTransferMs = 60'000;
constexpr std::int64_t kLingerMs = 2'000;
// How long a client that is slow to send or to read can hold up a stop.
constexpr std::int64_t kStopMs = 5'000;

auto Into(error_code& error) { return asio::redirect_error(asio::use_awaitable, error); }

// Counts a request's body against the budget for as long as it lives.
class Reservation {
 public:
  explicit Reservation(std::size_t& total) : total_(total) {}
  ~Reservation() { total_ -= own_; }
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

  // Small bodies always pass, so that a worker can report a result while large ones fill the
  // budget.
  bool Grow(std::size_t bytes, std::size_t total_max) {
    if (bytes <= std::max(own_, kLightBytesMax)) return true;
    if (total_ - own_ + bytes > total_max) return false;
    total_ += bytes - std::exchange(own_, bytes);
    return true;
  }

 private:
  std::size_t& total_;
  std::size_t own_ = 0;
};

struct Connection {
  tcp::socket socket;
  beast::flat_buffer buffer = {};
  // One sweep enforces these, which is cheaper than a timer for each read and write.
  Deadline deadline = Deadline::max();
  bool idle = true;
};

Request HeadOf(const Parser& parser) {
  const auto& head = parser.get();
  Request request;
  request.method = head.method_string();
  request.target = head.target();
  request.host = head[http::field::host];
  if (head.count(http::field::origin) > 0) request.origin = head[http::field::origin];
  request.content_type = head[http::field::content_type];
  request.accept = head[http::field::accept];
  request.last_event_id = head["Last-Event-ID"];
  request.has_body = !parser.is_done();
  return request;
}

// What to tell a client whose request could not be read; kIo if it has gone.
Failure Unreadable(const error_code& error) {
  if (error == http::error::body_limit) {
    return Fail(Code::kTooLarge, "a request may have at most {} MiB; send smaller batches",
                kRequestBytesMax / kMiB);
  }
  const bool malformed = error.category() == make_error_code(http::error::bad_method).category() &&
                         error != http::error::end_of_stream &&
                         error != http::error::partial_message;
  return Fail(malformed ? Code::kInvalid : Code::kIo, "not an HTTP/1.1 request: {}",
              error.message());
}

Failure Overloaded(std::string_view what) {
  return Fail(Code::kOverloaded, "the server has too many {}; nothing was done, so send it again",
              what);
}

class BeastServer final : public HttpServer {
 public:
  BeastServer(tcp::acceptor acceptor, Options options)
      : options_(std::move(options)),
        acceptor_(std::move(acceptor)),
        changed_(acceptor_.get_executor()) {}

  std::string url() const override {
    const tcp::endpoint local = acceptor_.local_endpoint();
    const std::string host = local.address().to_string();
    return fmt::format("http://{}:{}", local.address().is_v6() ? '[' + host + ']' : host,
                       local.port());
  }

  asio::awaitable<void> Serve() override {
    asio::co_spawn(acceptor_.get_executor(), Accept(), asio::detached);
    while (accepting_ || !connections_.empty()) {
      co_await changed_.Wait(After(stopping_ ? 20 : 1000));
      const Deadline now = After(0);
      for (Connection& connection : connections_) {
        const bool transferring = connection.deadline != Deadline::max();
        const bool unwanted = stopping_ && (connection.idle || (transferring && now > stop_by_));
        error_code ignored;
        if (unwanted || connection.deadline < now) connection.socket.close(ignored);
      }
    }
  }

  void Stop() override {
    if (std::exchange(stopping_, true)) return;
    stop_by_ = After(kStopMs);
    acceptor_.close();
    changed_.Raise();
  }

 private:
  asio::awaitable<void> Accept() {
    while (!stopping_) {
      error_code error;
      tcp::socket socket = co_await acceptor_.async_accept(Into(error));
      if (error) {
        // Most likely out of descriptors, which passes as connections close.
        if (!stopping_) co_await SleepUntil(After(50));
        continue;
      }
      socket.set_option(tcp::no_delay(true), error);
      connections_.push_front({std::move(socket)});
      asio::co_spawn(acceptor_.get_executor(), Converse(connections_.front()),
                     [this, place = connections_.begin()](const std::exception_ptr&) {
                       connections_.erase(place);
                     });
    }
    accepting_ = false;
  }

  asio::awaitable<void> Converse(Connection& connection) {
    const bool excess = connections_.size() > options_.connections_max;
    for (bool keep_alive = true; keep_alive && !stopping_;) {
      Reservation reservation(body_bytes_);
      Parser parser;
      Result<Request> request = Overloaded("connections");
      if (!excess) request = co_await Read(connection, parser, reservation);
      connection.idle = false;
      if (!request) {
        if (request.error().code != Code::kIo) co_await Refuse(connection, request.error());
        co_return;
      }
      connection.deadline = Deadline::max();
      Response response;
      try {
        response = co_await options_.handle(std::move(*request));
      } catch (const std::exception& exception) {
        spdlog::error("a request ended with an exception: {}", exception.what());
        response = Problem({Code::kIo, "the server failed; send the request again"});
      }
      if (parser.get().method() == http::verb::head) response.body.clear();
      keep_alive = parser.get().keep_alive() && !response.more && !stopping_;
      const bool written = co_await Write(connection, response, keep_alive);
      if (!written) co_return;
    }
  }

  Async<Request> Read(Connection& connection, Parser& parser, Reservation& reservation) {
    parser.header_limit(kHeaderBytesMax);
    parser.body_limit(kRequestBytesMax);
    // Beast reads as much as the buffer has room for, and most requests should take one read.
    connection.buffer.reserve(4 * kKiB);
    connection.idle = true;
    connection.deadline = After(kIdleMs);
    error_code error;
    co_await http::async_read_header(connection.socket, connection.buffer, parser, Into(error));
    if (error) co_return Unreadable(error);
    connection.idle = false;
    connection.deadline = After(kTransferMs);

    Request request = HeadOf(parser);
    if (const auto passed = options_.screen ? options_.screen(request) : Result<void>(); !passed) {
      co_return Fail(passed);
    }
    const std::size_t announced = parser.content_length().value_or(0);
    if (!reservation.Grow(announced, options_.body_bytes_max))
      co_return Overloaded("large requests");
    if (beast::iequals(parser.get()[http::field::expect], "100-continue")) {
      const http::response<http::string_body> go_on(http::status::continue_, 11);
      co_await http::async_write(connection.socket, go_on, Into(error));
    }
    if (announced > kLightBytesMax || parser.chunked()) connection.buffer.reserve(64 * kKiB);
    if (!parser.is_done() && !error) {
      // What came with the header needs no trip through the event loop.
      connection.buffer.consume(parser.put(connection.buffer.data(), error));
      if (error == http::error::need_more) error = {};
    }
    while (!parser.is_done() && !error) {
      co_await http::async_read_some(connection.socket, connection.buffer, parser, Into(error));
      if (!reservation.Grow(parser.get().body().size(), options_.body_bytes_max)) {
        co_return Overloaded("large requests");
      }
    }
    if (error) co_return Unreadable(error);
    request.body = std::move(parser.get().body());
    co_return request;
  }

  static asio::awaitable<bool> Write(Connection& connection, Response& response, bool keep_alive) {
    http::response<http::string_body> message(http::int_to_status(response.status), 11);
    message.set(http::field::content_type, response.content_type);
    message.set("X-Content-Type-Options", "nosniff");
    for (const auto& [name, value] : response.headers) message.set(name, value);
    message.keep_alive(keep_alive);
    message.body() = std::move(response.body);
    // A stream has no length: it ends when the connection does.
    if (!response.more) message.prepare_payload();
    error_code error;
    connection.deadline = After(kTransferMs);
    co_await http::async_write(connection.socket, message, Into(error));
    while (response.more && !error) {
      connection.deadline = Deadline::max();
      const std::optional<std::string> piece = co_await response.more();
      if (!piece) break;
      connection.deadline = After(kTransferMs);
      co_await asio::async_write(connection.socket, asio::buffer(*piece), Into(error));
    }
    co_return !error;
  }

  // Closing with bytes unread would reset the connection, and the client might lose the refusal.
  static asio::awaitable<void> Refuse(Connection& connection, const Error& why) {
    Response response = Problem(why);
    co_await Write(connection, response, false);
    error_code error;
    connection.socket.shutdown(tcp::socket::shutdown_send, error);
    connection.deadline = After(kLingerMs);
    connection.buffer.clear();
    while (!error) {
      co_await connection.socket.async_read_some(connection.buffer.prepare(16 * kKiB), Into(error));
    }
  }

  const Options options_;
  tcp::acceptor acceptor_;
  Signal changed_;
  std::list<Connection> connections_;
  std::size_t body_bytes_ = 0;
  bool accepting_ = true;
  bool stopping_ = false;
  Deadline stop_by_;
};

}  // namespace

Response Problem(const Error& error) {
  const unsigned status = HttpStatus(error.code);
  json::Writer out;
  out.BeginObject().Field("type", "about:blank");
  out.Field("title", std::string_view(http::obsolete_reason(http::int_to_status(status))));
  out.Field("status", status).Field("code", Name(error.code)).Field("detail", error.message);
  for (const auto& [name, value] : error.members) out.Field(name, json::Value(value));
  Response response{status, "application/problem+json", out.EndObject().Finish()};
  if (status == 503) response.headers.emplace_back("Retry-After", "1");
  return response;
}

Result<std::unique_ptr<HttpServer>> HttpServer::Listen(asio::io_context& context, Options options) {
  const Result<Url> url = ParseUrl("http://" + options.listen);
  if (!url || !url->target.empty() || !url->authority.ends_with(':' + url->port)) {
    return Fail(Code::kInvalid,
                "cannot listen on '{}': it must be HOST:PORT, such as 127.0.0.1:7447",
                options.listen);
  }
  error_code error;
  const auto address =
      asio::ip::make_address(url->host == "localhost" ? "127.0.0.1" : url->host, error);
  const unsigned long port = std::strtoul(url->port.c_str(), nullptr, 10);
  if (error || !address.is_loopback() || port > UINT16_MAX) {
    return Fail(Code::kInvalid,
                "cannot listen on '{}': the server has no access control, so it takes only a "
                "loopback address, and a port up to 65535",
                options.listen);
  }
  const tcp::endpoint endpoint(address, port);
  tcp::acceptor acceptor(context);
  acceptor.open(endpoint.protocol(), error);
  if (!error) acceptor.set_option(tcp::acceptor::reuse_address(true), error);
  if (!error) acceptor.bind(endpoint, error);
  if (!error) acceptor.listen(tcp::acceptor::max_listen_connections, error);
  if (error) {
    return Fail(Code::kIo, "cannot listen on {}: {}; choose another port with --listen",
                options.listen, error.message());
  }
  return std::make_unique<BeastServer>(std::move(acceptor), std::move(options));
}

}  // namespace oncelog::server
