#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/budget.h"
#include "log/log.h"
#include "projector/state.h"
#include "projector/views.h"
#include "service/indexes.h"

namespace oncelog::service {

// A batch for one run, with the look-ups that the log cannot yet answer for it.
struct Staged {
  log::Batch batch;
  std::unordered_map<std::string_view, Seq> ids;
  std::map<Step, projector::Call> closed;
  bool unwatched = false;

  // Notes the calls that the event at `seq` closed, and adds their index entries.
  void AddClosed(std::string_view run, Seq seq, std::vector<projector::Call> calls);
};

// One run's past: what is in the log, and then any batches that are on their way there.
class History {
 public:
  // `log` must outlive it. `staged` is oldest first.
  History(const log::Log& log, std::string run,
          std::vector<std::shared_ptr<const Staged>> staged = {})
      : log_(log), run_(std::move(run)), staged_(std::move(staged)) {}

  const std::string& run() const { return run_; }

  // Counts each event that Read gives from now on. `meter` must outlive it.
  void MeterWith(Meter& meter) { meter_ = &meter; }

  // Whether it has no events. The store's filters can tell, so this is far quicker than a load.
  Result<bool> IsNew() const;
  // The last epoch of an erased run that had this id, if there was one.
  Result<std::optional<Epoch>> ErasedEpoch() const;
  // The epoch that the run's next lease must be above.
  Result<Epoch> LastEpoch(const projector::State& state) const;

  // An event that must exist.
  Result<Event> Read(Seq seq) const;
  Result<std::optional<Event>> Find(std::string_view id) const;
  // The call, open or closed, as it was in `state`.
  Result<std::optional<projector::Call>> FindCall(const projector::State& state,
                                                  std::string_view id) const;
  Result<projector::Call> CallAtStep(const projector::State& state, Step step) const;
  // kNoSuchCall if there is none.
  Result<projector::Call> NeedCall(const projector::State& state, std::string_view id) const;

  // projector::Apply, with the closed call that it may need.
  Result<std::vector<projector::Call>> Apply(projector::State& state, const Event& event) const;
  // The same for a stored event, whose hash is checked and whose refusal means damage.
  Result<std::vector<projector::Call>> Replay(projector::State& state, const Event& event) const;

  struct Loaded {
    projector::State state;
    index::SnapshotSchedule schedule;
  };
  // The state at seq `at`, or the latest: the nearest good snapshot, and a replay from there.
  Result<Loaded> Load(Seq at = ~Seq{0} - 1) const;

  // `state` and this history must outlive it.
  projector::Viewpoint View(const projector::State& state, Millis now) const {
    return {state, now, [this](Seq seq) { return Read(seq); }};
  }

 private:
  const log::Log& log_;
  std::string run_;
  std::vector<std::shared_ptr<const Staged>> staged_;
  Meter* meter_ = nullptr;
};

Failure NoSuchRun(std::string_view run);

}  // namespace oncelog::service
