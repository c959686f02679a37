#pragma once

#include <array>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "log/postgres/connection.h"
#include "log/postgres/log.h"

namespace oncelog::log::postgres {

// This server's hold on the database. It admits each connection, lends them out, hears what the
// other servers append, and finds the primary again after a loss. Thread-safe.
class Database {
 public:
  static Result<std::unique_ptr<Database>> Open(PostgresOptions options);
  ~Database();

  // A statement that may be sent twice, on a lent connection. Never kOutcomeUnknown.
  Result<Rows> Query(const char* sql, Values values = {},
                     Millis patience_ms = Connection::kPatienceMs);
  // One that must not be.
  Result<Rows> Write(const char* sql, Values values);
  // Gives positions to all that has committed, and returns the last.
  Result<Position> Place();

  // What marks this server's chunks, which it need not hear of.
  std::uint64_t writer() const;
  // The database has acknowledged that chunk, and must have it from now on. Each lane's commits
  // follow each other, but nobody knows which lane's came last.
  static constexpr std::size_t kLanes = 2;
  void NoteWritten(std::size_t lane, std::uint64_t chunk, std::uint64_t writer);

  Result<void> HearOthers();
  Result<void> Alone(const std::function<Result<void>()>& work);
  Result<void> Health() const;
  Millis reachable_since() const;
  Lineage lineage() const;
  const PostgresOptions& options() const { return options_; }

 private:
  using Link = std::unique_ptr<Connection>;
  // A row of the feed, or a chunk, and what tells it from another that has got its number.
  using Witness = std::pair<std::uint64_t, std::uint64_t>;

  explicit Database(PostgresOptions options) : options_(std::move(options)) {}

  Result<Link> Connect();
  Result<void> MakeSchema(Connection& connection) const;
  // Checks that the database has lost nothing, and returns its lineage.
  Result<std::string> Admit(Connection& connection);
  Result<Rows> Lend(const char* sql, Values values, Millis patience_ms);
  Position NoteSeen(const Rows& placed);

  // These need `keeping_`.
  Result<void> Attach(bool first);
  Result<void> TakeAlone();
  Result<void> Look();
  void Detach(const Error& why);
  void Keep();

  const PostgresOptions options_;

  std::mutex keeping_;
  Link keeper_;  // Holds the lock that says the store is in use.
  std::optional<Position> heard_;
  std::uint64_t look_finished_ = 0;
  std::atomic<std::uint64_t> looks_begun_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable closed_;
  bool closing_ = false;
  Result<void> health_;
  std::uint64_t outages_ = 0;
  std::vector<Link> idle_;
  Lineage lineage_;
  Witness seen_;
  std::array<Witness, kLanes> written_;
  std::uint64_t writer_ = 0;
  bool may_have_missed_ = false;
  Millis looked_at_ = 0;  // By the steady clock.
  Millis reachable_since_ = 0;

  std::thread thread_;
};

}  // namespace oncelog::log::postgres
