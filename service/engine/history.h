#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/memory_quota.h"
#include "log/log.h"
#include "projector/state.h"
#include "projector/views.h"
#include "service/engine/indexes.h"

namespace oncelog::service {

// A batch for one run, with the look-ups that the log cannot yet answer for it.
struct Staged {
  log::Batch batch;
  std::map<std::string_view, Seq> ids;
  std::map<std::pair<Step, Seq>, projector::Call> closed;  // By the event that left it so.
  std::map<std::string, std::optional<std::string>, std::less<>> written;
  std::map<Seq, projector::State> rewound;
  std::optional<bool> unfinished_import;  // None unless it is an import.

  // An entry that a later event may look up.
  void Put(std::string key, std::string value);
  // The same for one that other runs write too. `seen` is what History::Entry gave.
  void Swap(const std::string& key, const std::optional<std::string>& seen,
            std::optional<std::string> value);
};

// States that were lately in use. They are only hints, which a reader checks against the log.
class StateCache {
 public:
  using Kept = std::shared_ptr<const State>;
  // The latest that is not past `at`, or null.
  virtual Kept Nearest(const std::string& run, Seq at) = 0;
  // Keeps `state` in place of `used`. Either may be null.
  virtual void Keep(const std::string& run, Kept state, const Kept& used) = 0;

 protected:
  ~StateCache() = default;
};

struct Surroundings;

// Where histories are read. All of it must outlive them.
struct Source {
  const log::Reader& log;
  Features features = {};
  StateCache* states = nullptr;
  log::Wait wait = log::Wait::kYes;      // That of `log`.
  const Surroundings* around = nullptr;  // Null outside an engine.
};

// One run's past: what is in the log, and then any batches that are on their way there.
class History final : public projector::Past {
 public:
  // `staged` is oldest first.
  History(const Source& source, std::string run,
          std::vector<std::shared_ptr<const Staged>> staged = {})
      : source_(source), run_(std::move(run)), staged_(std::move(staged)) {}

  const std::string& run() const { return run_; }
  const Source& source() const { return source_; }
  const log::Reader& log() const { return source_.log; }
  // Of another run, as far as it is durable, under the same meter.
  History Of(std::string run) const;
  // Whether batches before the last may not be in the log yet.
  bool unsettled() const { return staged_.size() > 1; }

  // Counts each event that Read gives from now on. `meter` must outlive it.
  void MeterWith(Meter& meter) { meter_ = &meter; }

  // For a shared store, which may be ahead of `base`: Find then overlooks the later events. With
  // `hoped` it takes an id that it would have to look up for new, and adds it there. Both must
  // outlive it.
  void StandAt(const projector::State& base, std::vector<std::string>* hoped) {
    base_ = &base;
    hoped_ = hoped;
  }

  // Whether it has no events. The store's filters can tell, so this is far quicker than a load.
  Result<bool> IsNew() const;
  // The last epoch of an erased run that had this id, if there was one.
  Result<std::optional<Epoch>> ErasedEpoch() const;
  // Whether an import left the run in that state, with more to come.
  Result<bool> AwaitsImport(const projector::State& state) const;
  // The epoch that the run's next lease must be above.
  Result<Epoch> LastEpoch(const projector::State& state) const;

  // An event that must exist.
  Result<Event> Read(Seq seq) const;
  Result<std::optional<Event>> Find(std::string_view id) const;
  // Those of one type, after one seq and up to another.
  Result<void> ReadAll(const std::string& type, Seq after, Seq last,
                       const std::function<bool(const Event&)>& visit) const;
  Result<std::optional<std::string>> Entry(std::string_view key) const;

  Result<std::optional<projector::Call>> FindCall(const projector::State& state,
                                                  std::string_view id) const override;
  Result<projector::Call> CallAtStep(const projector::State& state, Step step) const override;
  Result<projector::State> StateAt(Seq seq) const override;
  // kNoSuchCall if there is none.
  Result<projector::Call> NeedCall(const projector::State& state, std::string_view id) const;

  // The same without a copy, if it is open or the last batch has just closed it. Otherwise null.
  const projector::Call* CallAtHand(const projector::State& state, std::string_view id) const;

  // projector::Apply for a stored event, whose hash is checked and whose refusal means damage.
  Result<std::vector<projector::Call>> Replay(projector::State& state, const Event& event) const;

  static constexpr Seq kLatest = ~Seq{0} - 1;
  struct Loaded {
    projector::State state;
    index::SnapshotSchedule schedule;
  };
  // The state at seq `at`, or the latest: the nearest cached state or good snapshot, and a
  // replay from there.
  Result<Loaded> Load(Seq at = kLatest) const;
  // The same for the run that had that life. Nothing if it is gone, or has not come as far.
  Result<std::optional<projector::State>> LoadLife(std::string_view life, Seq at = kLatest) const;

  // With nothing of other runs. Both must outlive it.
  projector::Viewpoint View(const projector::State& state, Millis now) const {
    return {state, now, [this](Seq seq) { return Read(seq); }};
  }

  // The same with what other runs hold up. `prefix` is that of the runs that the reader may see.
  Result<Viewpoint> WholeView(const State& state, Millis now, Millis latest,
                              std::string_view prefix) const;
  // With what the features add to it.
  Result<void> BuildTranscript(const State& state, projector::Transcript& transcript) const;

 private:
  Result<Loaded> Replayed(Seq at) const;
  Result<projector::State> NearestKnown(Seq at, StateCache::Kept& cached) const;

  Source source_;
  std::string run_;
  std::vector<std::shared_ptr<const Staged>> staged_;
  Meter* meter_ = nullptr;
  const projector::State* base_ = nullptr;
  std::vector<std::string>* hoped_ = nullptr;
};

// The runs in the entries of a table whose keys end with one, up to `count_max`.
Result<std::vector<std::string>> RunsUnder(const log::Reader& log, const std::string& table,
                                           std::size_t count_max = SIZE_MAX,
                                           std::string_view from = "");
Result<bool> HasEntry(const log::Reader& log, const std::string& table);

// The run's last event up to a seq, of one type or any.
Result<std::optional<Event>> LastIn(const log::Reader& log, std::string_view run,
                                    Seq up_to = History::kLatest, const std::string& type = "");
// kNoSuchRun or kErased if the run has none to show.
Result<Event> LastEvent(const log::Reader& log, const std::string& run);
// A read that an erasure overtakes finds events missing, which is no damage.
Failure UnlessErased(const log::Reader& log, const std::string& run, const Error& error);

Failure NoSuchRun(std::string_view run);

}  // namespace oncelog::service
