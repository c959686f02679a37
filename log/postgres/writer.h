#pragma once

#include <deque>

#include "log/postgres/database.h"

namespace oncelog::log::postgres {

// A head as the table has it.
std::string HeadBytes(const Head& head);

// Group commit: what arrives while one statement is under way goes into the next.
class Writer {
 public:
  // `database` must outlive it.
  explicit Writer(Database& database) : database_(database) {}
  // Finishes what it was given.
  ~Writer();

  void Append(std::shared_ptr<const Batch> batch, Log::Done done);

 private:
  struct Queued {
    std::shared_ptr<const Batch> batch;
    Log::Done done;
    Result<void> result = {};
    bool refused = false;  // By the database. Any other refusal depends on the group's fate.
  };
  class Group;

  void Run();
  // False if the database refused some, and the rest must be sent again.
  bool Commit(std::vector<Queued>& all);

  Database& database_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Queued> queue_;
  bool closing_ = false;
  std::thread thread_{&Writer::Run, this};
};

}  // namespace oncelog::log::postgres
