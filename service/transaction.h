#pragma once

#include <memory>
#include <string>
#include <vector>

#include "projector/draft.h"
#include "recovery/tools.h"
#include "service/caller.h"
#include "service/history.h"

namespace oncelog::service {

// projector::MakeDraft, plus a fresh salt and the payload's digest. It needs no lock.
Result<projector::Draft> Prepare(std::string id, std::string type, json::Value data,
                                 json::Value meta = {});

// One operation's hold on one run. What it adds is written whole if the operation succeeds, and not
// at all otherwise.
class Transaction {
 public:
  // `under_way` are the run's batches that may not be in the log yet; `base` includes them.
  Transaction(const log::Log& log, const recovery::LiveTools& tools, const std::string& run,
              std::shared_ptr<const projector::State> base,
              std::vector<std::shared_ptr<const Staged>> under_way, Millis clock);

  const std::string& run() const { return history_.run(); }
  const History& history() const { return history_; }
  // With what has been added.
  const projector::State& state() const { return next_ ? *next_ : *base_; }
  std::shared_ptr<const projector::State> shared_state() const { return next_ ? next_ : base_; }
  // The `at` of the events that it adds.
  Millis now() const { return now_; }
  projector::Viewpoint View() const { return history_.View(state(), now_); }

  // Until told, it acts for the server. `caller` must outlive it.
  void ActFor(const Caller& caller) { caller_ = &caller; }
  void MeterWith(Meter& meter) { history_.MeterWith(meter); }
  const Caller& caller() const { return *caller_; }

  // Gives the draft its place and its hash, and admits it. A refusal takes back all that was added.
  Result<Event> Add(projector::Draft& draft, Epoch epoch, bool imported = false);
  // The same for a draft that has its whole header, as in an import.
  Result<Event> Admit(projector::Draft& draft);
  // An event of the server's own.
  Result<Event> Add(std::string id, std::string type, const std::string& data, Epoch epoch = 0);

  // Keeps the watchdog off the run until its next batch, since more of its history is to come.
  void LeaveUnwatched() { staged_->unwatched = true; }

  // What to write, with its index entries; null if nothing was added.
  std::shared_ptr<Staged> Finish(index::SnapshotSchedule& schedule);

 private:
  static inline const Caller kServer;

  const recovery::LiveTools& tools_;
  const Caller* caller_ = &kServer;
  const std::shared_ptr<const projector::State> base_;
  const Millis now_;
  std::shared_ptr<projector::State> next_;
  const std::shared_ptr<Staged> staged_ = std::make_shared<Staged>();
  History history_;
};

}  // namespace oncelog::service
