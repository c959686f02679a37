#include "server/connections.h"

#include <poll.h>
#include <spdlog/spdlog.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/buffers_suffix.hpp>
#include <boost/beast/core/read_size.hpp>
#include <boost/beast/http/error.hpp>

namespace oncelog::server {
namespace {

namespace beast = boost::beast;
namespace http = beast::http;
using boost::system::error_code;
using Buffers = std::array<asio::const_buffer, 2>;

// How long a client may take: between requests, over one body or reply, and to take a refusal.
constexpr std::int64_t kIdleMs = 600'000;
constexpr std::int64_t kTransferMs = 60'000;
constexpr std::int64_t kLingerMs = 2'000;
// How long a client that is slow to send or to read can hold up a stop.
constexpr std::int64_t kStopMs = 5'000;
// How long a client may keep the server waiting while others are turned away.
constexpr std::int64_t kPatienceMs = 2'000;
constexpr std::size_t kPatienceBytesPerMs = 4 * kMiB / 1000;

auto Into(error_code& error) { return asio::redirect_error(asio::use_awaitable, error); }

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

Response NoRoom(std::string_view method) {
  if (method == "GET") return Problem(Overloaded("large replies").value());
  return Problem(
      {Code::kOutcomeUnknown, "the server has no room for the reply; send the request again"});
}

// Gives the parser what the buffer holds, until it is done, wants more, or has ended the header.
error_code Feed(RequestParser& parser, beast::flat_buffer& buffer) {
  error_code error;
  for (const bool in_body = parser.is_header_done();
       buffer.size() > 0 && !error && !parser.is_done() && in_body == parser.is_header_done();)
    buffer.consume(parser.put(buffer.data(), error));
  return error == http::error::need_more ? error_code() : error;
}

auto RoomIn(beast::flat_buffer& buffer) {
  return buffer.prepare(beast::read_size(buffer, 64 * kKiB));
}

// Most often the socket has room, and the reply needs no trip through the event loop.
std::size_t WriteAtOnce(Link& link, const std::string& head, const std::string& body) {
  error_code ignored;
  return link.tls
             ? 0
             : link.socket.write_some(Buffers{asio::buffer(head), asio::buffer(body)}, ignored);
}

}  // namespace

void Connections::Admit(Link::Socket socket, Tls tls, bool counted) {
  error_code ignored;
  socket.set_option(asio::ip::tcp::no_delay(true), ignored);
  socket.non_blocking(true, ignored);
  const auto place = connections_.insert(
      connections_.end(), {.link = {std::move(socket)}, .since = After(0), .counted = counted});
  asio::co_spawn(executor_, Converse(place, std::move(tls)),
                 [this, place, counted](const std::exception_ptr&) {
                   Close(*place);
                   connections_.erase(place);
                   if (!counted) --census_.excess;
                 });
}

asio::awaitable<void> Connections::Keep() {
  for (std::uint64_t shortages = 0; !stopping_ || !connections_.empty();) {
    co_await changed_.Wait(After(stopping_ ? 20 : 1000));
    const Deadline now = After(0);
    for (Connection& connection : connections_) {
      const bool transferring = connection.deadline != Deadline::max();
      const bool unwanted = stopping_ && (connection.idle || (transferring && now > stop_by_));
      if (unwanted || connection.deadline < now) Close(connection);
    }
    if (const std::uint64_t seen = std::exchange(shortages, quota_.shortages()); seen != shortages)
      Shed(kForMemory, [] { return false; });
  }
}

void Connections::Stop() {
  stopping_ = true;
  stop_by_ = After(kStopMs);
  changed_.Raise();
}

asio::awaitable<bool> Connections::ShedOne() {
  co_return Shed(kForConnections, [] { return true; });
}

asio::awaitable<Deadline> Connections::SlowSince() {
  const auto slow = NextSlow(connections_.begin(), kForConnections);
  co_return slow != connections_.end() ? slow->since : Deadline::max();
}

void Connections::Close(Connection& connection) {
  error_code ignored;
  connection.link.socket.close(ignored);
  connection.patience = Deadline::max();
  quota_.Exchange(connection.share, {});
  if (std::exchange(connection.counted, false)) --census_.counted;
}

Connections::Place Connections::NextSlow(Place place, Shortage shortage) {
  const Deadline now = After(0);
  const Deadline long_ago = now - std::chrono::milliseconds(kPatienceMs);
  for (; place != connections_.end() && place->since <= long_ago; ++place) {
    const bool holds = shortage == kForMemory ? place->share.bytes > 0 : place->counted;
    if (holds && place->patience <= now) return place;
  }
  return connections_.end();
}

bool Connections::Shed(Shortage shortage, const std::function<bool()>& enough) {
  for (auto slow = NextSlow(connections_.begin(), shortage); slow != connections_.end();
       slow = NextSlow(std::next(slow), shortage)) {
    Close(*slow);
    if (enough()) return true;
  }
  return false;
}

bool Connections::Reserve(Connection& connection, MemoryQuota::Share wanted) {
  connection.patience = Deadline::max();
  return quota_.Exchange(connection.share, wanted) ||
         Shed(kForMemory, [&] { return quota_.Exchange(connection.share, wanted); });
}

void Connections::AwaitClient(Place connection, std::int64_t limit_ms, std::size_t bytes) {
  using std::chrono::milliseconds;
  connection->since = After(0);
  connection->deadline = connection->since + milliseconds(limit_ms);
  connection->patience =
      connection->since + milliseconds(kPatienceMs + bytes / kPatienceBytesPerMs);
  connections_.splice(connections_.end(), connections_, connection);
}

asio::awaitable<void> Connections::Converse(Place connection, Tls tls) {
  const bool excess = !connection->counted;
  if (Link& link = connection->link; tls) {
    error_code error;
    link.tls = std::make_unique<asio::ssl::stream<Link::Socket&>>(link.socket, *tls);
    AwaitClient(connection, excess ? kLingerMs : kTransferMs);
    co_await link.tls->async_handshake(asio::ssl::stream_base::server, Into(error));
    if (error) co_return;
  }
  for (bool keep_alive = true; keep_alive && !stopping_;) {
    Request request;
    Result<void> read;
    if (excess) read = Overloaded("connections");
    if (!excess) read = co_await Read(connection, request, keep_alive);
    connection->idle = false;
    if (!read) {
      request = {};
      if (read.error().code != Code::kIo) co_await Refuse(connection, read.error());
      co_return;
    }
    // Nothing closes it while it has no deadline, so any thread may look at its descriptor.
    connection->deadline = connection->patience = Deadline::max();
    request.wanted = [descriptor = connection->link.socket.native_handle()] {
      pollfd hung_up{descriptor, POLLRDHUP, 0};
      return poll(&hung_up, 1, 0) == 0;
    };
    Response response;
    try {
      response = co_await options_.handle(request);
    } catch (const std::exception& exception) {
      spdlog::error("a request ended with an exception: {}", exception.what());
      response = Problem({Code::kIo, "the server failed; send the request again"});
    }
    std::string().swap(request.body);
    if (!Reserve(*connection, MemoryQuota::ForReply(response.body.size())))
      response = NoRoom(request.method);
    if (request.method == "HEAD") response.body.clear();
    keep_alive = keep_alive && !response.more && !stopping_;
    const std::string& head = heads_.Of(response, keep_alive);
    const std::size_t sent = WriteAtOnce(connection->link, head, response.body);
    if (sent == head.size() + response.body.size() && !response.more) {
      quota_.Exchange(connection->share, {});
      continue;
    }
    const bool written = co_await Write(connection, head, response, sent);
    if (!written) co_return;
  }
}

Async<void> Connections::Read(Place connection, Request& request, bool& keep_alive) {
  beast::flat_buffer& buffer = connection->buffer;
  RequestParser parser(request);
  // Most requests should take one read.
  if (buffer.capacity() > MemoryQuota::kFreeBytes) buffer.shrink_to_fit();
  buffer.reserve(4 * kKiB);
  connection->idle = true;
  AwaitClient(connection, kIdleMs);
  error_code error = Feed(parser, buffer);
  while (!error && !parser.is_header_done()) {
    const std::size_t got = co_await connection->link.async_read_some(RoomIn(buffer), Into(error));
    buffer.commit(got);
    if (!error) error = Feed(parser, buffer);
  }
  if (error) co_return Unreadable(error);

  connection->idle = false;
  keep_alive = parser.keep_alive();
  request.has_body = !parser.is_done();
  if (auto passed = options_.screen ? options_.screen(request) : Result<void>(); !passed)
    co_return passed;
  const std::size_t announced = parser.content_length().value_or(0);
  if (!Reserve(*connection, MemoryQuota::ForBody(announced)))
    co_return Overloaded("large requests");
  AwaitClient(connection, kTransferMs, announced);
  if (parser.expects_continue()) {
    const std::string go_on = Heads::Continue();
    co_await asio::async_write(connection->link, asio::buffer(go_on), Into(error));
  }
  while (!error) {
    error = Feed(parser, buffer);
    if (parser.chunked() && !error) {
      const Deadline patience = connection->patience;
      if (!Reserve(*connection, MemoryQuota::ForBody(request.body.size())))
        co_return Overloaded("large requests");
      connection->patience = patience;
    }
    if (error || parser.is_done()) break;
    // A chunk's header and the trailers have no limit of their own.
    if (buffer.size() > 64 * kKiB) co_return Unreadable(http::error::header_limit);
    if (connection->share.large) buffer.reserve(64 * kKiB);
    const std::size_t got = co_await connection->link.async_read_some(RoomIn(buffer), Into(error));
    buffer.commit(got);
  }
  co_return error ? Result<void>(Unreadable(error)) : Result<void>();
}

asio::awaitable<bool> Connections::Write(Place connection, std::string head, Response& response,
                                         std::size_t sent) {
  Link& link = connection->link;
  error_code error;
  beast::buffers_suffix<Buffers> rest(Buffers{asio::buffer(head), asio::buffer(response.body)});
  rest.consume(sent);
  AwaitClient(connection, kTransferMs, response.body.size());
  co_await asio::async_write(link, rest, Into(error));
  std::string().swap(response.body);
  while (quota_.Exchange(connection->share, {}) && response.more && !error) {
    connection->deadline = connection->patience = Deadline::max();
    const std::optional<std::string> piece = co_await response.more();
    if (!piece || !Reserve(*connection, MemoryQuota::ForReply(piece->size()))) break;
    AwaitClient(connection, kTransferMs, piece->size());
    co_await asio::async_write(link, asio::buffer(*piece), Into(error));
  }
  co_return !error;
}

// Closing with bytes unread would reset the connection, and the client might lose the refusal.
asio::awaitable<void> Connections::Refuse(Place connection, const Error& why) {
  Response response = Problem(why);
  co_await Write(connection, heads_.Of(response, false), response, 0);
  error_code error;
  Link::Socket& socket = connection->link.socket;
  socket.shutdown(Link::Socket::shutdown_send, error);
  AwaitClient(connection, kLingerMs);
  while (!error) co_await socket.async_read_some(asio::buffer(discarded_), Into(error));
}

}  // namespace oncelog::server
