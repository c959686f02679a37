#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "projector/draft.h"
#include "recovery/tools.h"
#include "service/engine/caller.h"
#include "service/engine/history.h"
#include "service/engine/parts.h"
#include "service/engine/peers.h"

namespace oncelog::service {

// What a feature keeps in memory with a run, beyond its state. It is used under the run's lock.
class Attachment {
 public:
  virtual ~Attachment() = default;
  virtual std::size_t bytes() const = 0;
};

// What lasts from one operation to the next.
struct Surroundings {
  log::Log& log;
  Features features;
  const recovery::LiveTools& tools;
  const Clock& clock;
  Peers& peers;
  Parts& parts;
};

// projector::MakeDraft, plus a fresh salt and the payload's digest. It needs no lock.
Result<projector::Draft> Prepare(std::string id, std::string type, json::Value data,
                                 json::Value meta = {});
// The same, into a new draft.
Result<void> Prepare(projector::Draft& draft, std::string id, std::string type, json::Value data,
                     json::Value meta = {});

// A member that few drafts' data have. Where its name does not occur, nothing is parsed.
json::Value MemberOf(const projector::Draft& draft, std::string_view name);
// Adds a member to what the server has decided about the draft. `value` is JSON.
void NoteDecided(projector::Draft& draft, std::string_view name, std::string_view value);

// One operation's hold on one run. What it adds is written whole if the operation succeeds, and not
// at all otherwise.
class Transaction {
 public:
  // What the transactions of one operation share.
  struct Setting {
    const Surroundings& around;
    Source source;
    Freshness freshness;
    Millis clock;
    Millis latest;  // Clock::Latest.
    std::function<Result<Transaction*>(const std::string& run)> join;
  };

  // `under_way` are the run's batches that may not be in the log yet; `base` includes them.
  // The references must outlive it.
  Transaction(const Setting& setting, const std::string& run,
              std::shared_ptr<const projector::State> base,
              std::vector<std::shared_ptr<const Staged>> under_way,
              std::unique_ptr<Attachment>& attachment);

  const std::string& run() const { return history_.run(); }
  const History& history() const { return history_; }
  const Surroundings& around() const { return setting_.around; }
  // With what has been added.
  const projector::State& state() const { return next_ ? *next_ : *base_; }
  std::shared_ptr<const projector::State> shared_state() const { return next_ ? next_ : base_; }
  // The time of the events that it adds.
  Millis now() const { return now_; }
  // What the clock says, which may be a little behind that.
  Millis clock() const { return setting_.clock; }
  // The latest that it may be. Keys expire by this.
  Millis latest() const { return std::max(now_, setting_.latest); }
  Staged& staged() { return *staged_; }
  // Null until a feature sets it.
  std::unique_ptr<Attachment>& attachment() { return attachment_; }
  // The run as it now stands, for the caller. The transaction must not change while it is used.
  Result<Viewpoint> View() const {
    auto view = history_.WholeView(state(), now_, setting_.latest, caller_->prefix);
    if (view) view->has_probe = around().tools.HasProbe();
    return view;
  }

  // Until told, it acts for the server. `caller` must outlive it.
  void ActFor(const Caller& caller) { caller_ = &caller; }
  void MeterWith(Meter& meter) { history_.MeterWith(meter); }
  const Caller& caller() const { return *caller_; }

  // A hold on another run, which may be new or erased. Both are written in one batch, and only if
  // neither has changed.
  Result<Transaction*> Also(const std::string& run) const { return setting_.join(run); }

  // Gives the draft its place and its hash, and admits it, between the features' hooks.
  // A refusal by the rules takes back all that was added.
  Result<Event> Add(projector::Draft& draft, Epoch epoch, bool imported = false);
  // For a draft that has its whole header, as in an import. No hook adds to it.
  Result<Event> Admit(projector::Draft& draft);
  // An event of a type that only the server writes, on behalf of the caller.
  Result<Event> Add(std::string id, std::string type, const std::string& data, Epoch epoch = 0);
  // What the server does by itself. The id is "oncelog:", `what` and the event's seq.
  Result<void> AddOwn(std::string_view what, std::string type, const std::string& data);

  // Adds the server's tool.settled. `source` is the data whose content and value it passes on, and
  // `doubts` a JSON list.
  Result<void> Settle(const Call& call, fb::Outcome outcome, std::string_view reason,
                      json::Value source = {}, json::Value doubts = {});

  // Adds run.erased, after what the features do first. The content stays until it is removed.
  Result<void> AddErased(std::string_view reason);

  // If a wrong clock has dated the run ahead, takes its times back. Nothing that was dated ahead
  // happened before `earliest`.
  Result<void> CorrectClock(Millis earliest);

  // For an import. While more of the run's history is to come, the server must add nothing to it.
  void NoteImport(bool unfinished) { staged_->unfinished_import = unfinished; }

  // With Freshness::kHoped: whether the store will check, as it writes, all that was hoped.
  bool HopesGetChecked() const;

  // What to write, with its index entries; null if there is nothing. With `check_head` there always
  // is.
  std::shared_ptr<Staged> Finish(index::SnapshotSchedule& schedule, bool check_head);

 private:
  static inline const Caller kServer;

  const Setting& setting_;
  const Caller* caller_ = &kServer;
  const std::shared_ptr<const projector::State> base_;
  const Millis now_;
  std::shared_ptr<projector::State> next_;
  const std::shared_ptr<Staged> staged_ = std::make_shared<Staged>();
  History history_;
  std::vector<std::string> hoped_;
  std::unique_ptr<Attachment>& attachment_;
};

// Adds the entries that follow from one event, which has closed or changed those closed calls.
Result<void> Index(const History& history, const projector::State& state, const Event& event,
                   std::vector<projector::Call>&& closed, Staged& staged);

}  // namespace oncelog::service
