#pragma once

#include <atomic>
#include <boost/beast/core/flat_buffer.hpp>
#include <list>

#include "base/signal.h"
#include "server/link.h"
#include "server/wire.h"

namespace oncelog::server {

// Over all the threads of one server.
struct Census {
  std::atomic<std::size_t> counted = 0;  // Toward connections_max.
  std::atomic<std::size_t> excess = 0;   // Those that are being refused.
};

// The connections that one thread serves. Use it on that thread only.
class Connections {
 public:
  // Both references must outlive it.
  Connections(asio::any_io_executor executor, const HttpServer::Options& options, Census& census)
      : executor_(std::move(executor)),
        options_(options),
        census_(census),
        quota_(*options.quota) {}

  const asio::any_io_executor& executor() const { return executor_; }

  // Serves one that is in the census. If it is there as excess, it only gets a refusal.
  void Admit(Link::Socket socket, Tls tls, bool counted);
  // Enforces the deadlines until Stop, and returns once the requests under way have their replies.
  asio::awaitable<void> Keep();
  void Stop();
  // Closes the counted one that has kept the server waiting longest, if that is too long.
  asio::awaitable<bool> ShedOne();
  // Since when that one has. Deadline::max() if there is none.
  asio::awaitable<Deadline> SlowSince();

 private:
  enum Shortage : bool { kForConnections, kForMemory };

  struct Connection {
    Link link;
    boost::beast::flat_buffer buffer = {};
    MemoryQuota::Share share = {};
    // One sweep enforces deadlines, which is cheaper than a timer for each read and write.
    Deadline since = {};
    Deadline deadline = Deadline::max();
    Deadline patience = Deadline::max();
    bool idle = true;
    bool counted = false;
  };
  using Place = std::list<Connection>::iterator;

  void Close(Connection& connection);
  // The first from `place` on whose client is slow, and that holds what is short; else the end.
  Place NextSlow(Place place, Shortage shortage);
  // Closes connections whose clients are slow, oldest first, until there is `enough`.
  bool Shed(Shortage shortage, const std::function<bool()>& enough);
  bool Reserve(Connection& connection, MemoryQuota::Share wanted);
  // The connection now waits for its client to send or to take so many bytes.
  void AwaitClient(Place connection, std::int64_t limit_ms, std::size_t bytes = 0);

  asio::awaitable<void> Converse(Place connection, Tls tls);
  Async<void> Read(Place connection, Request& request, bool& keep_alive);
  // The rest of a reply, of which so many bytes have been sent.
  asio::awaitable<bool> Write(Place connection, std::string head, Response& response,
                              std::size_t sent);
  asio::awaitable<void> Refuse(Place connection, const Error& why);

  const asio::any_io_executor executor_;
  const HttpServer::Options& options_;
  Census& census_;
  MemoryQuota& quota_;
  Signal changed_{executor_};
  std::list<Connection> connections_;  // By `since`.
  Heads heads_;
  std::array<char, 64 * kKiB> discarded_{};
  bool stopping_ = false;
  Deadline stop_by_;
};

}  // namespace oncelog::server
