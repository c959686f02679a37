// Verifying a store.

#include "log/chain.h"
#include "projector/apply.h"
#include "projector/features/repeats.h"
#include "projector/intent.h"
#include "projector/snapshot.h"
#include "service/admin/merkle_tree.h"
#include "service/admin/verify.h"
#include "service/features/repeats/once.h"
#include "service/features/repeats/twins.h"
#include "service/features/secrets/rewriting.h"

namespace oncelog::service {
namespace {

Failure Wrong(const Event& event, std::string_view how) {
  return Fail(Code::kCorrupt, "event {} of run '{}' {}", event->seq(), event.run(), how);
}

// The hash covers no typed copy, and replay reads nothing else. So they are made again.
Result<void> CheckCopies(const projector::State& before, const Event& event) {
  Result<Draft> draft = Redraft(event);
  if (!draft) return Wrong(event, "has data that its type does not allow");
  const fb::EventT& made = draft->event;
  if (made.kind == fb::Kind::tool_intent) projector::AssignKey(before, event.hash(), *draft);
  if (Event::Pack(made).bytes() == event.bytes()) return {};
  return Wrong(event, "was changed: its typed fields are not those of its data");
}

// One run, replayed from its first event beside all that the store keeps about it.
class RunVerifier {
 public:
  RunVerifier(const log::Log& log, Features features, const std::string& run, log::Position last,
              Verdict& verdict)
      : log_(log), history_({log, features}, run), last_(last), verdict_(verdict) {}

  Result<void> Verify() {
    Result<void> status;
    // The indexes are those of the run's latest state, which may move on while we look.
    for (Seq seen = ~Seq{0}; seen != state_.version;) {
      seen = state_.version;
      Result<void> replayed;
      auto read = log_.Read(history_.run(), {seen}, [&](const Event& event) {
        replayed = Replay(event);
        return replayed.has_value();
      });
      if (!read) return read;
      if (!replayed) return replayed;
      status = unvouched_.Check(history_.run());
      if (status) status = CheckIndexes();
      if (status) return CheckClosedCallsAreAll();
    }
    return status;
  }

  Seq version() const { return state_.version; }
  // How many of its events lie in the feed up to `last`.
  std::uint64_t events_in_feed() const { return events_in_feed_; }

 private:
  Result<void> Replay(const Event& event) {
    if (auto linked = log::CheckLink({state_.version, state_.hash}, event); !linked) return linked;
    if (event.stripped())
      return Wrong(event, "has lost its content, and no erasure is on the record");
    if (auto copies = CheckCopies(state_, event); !copies) return copies;
    if (event.redacted()) verdict_.NoteRedacted(event.run(), event->seq());
    unvouched_.Add(event);
    const auto closed = history_.Replay(state_, event);
    if (!closed) return Fail(closed);

    const auto seq = log_.Find(event.run(), event.id());
    const Result<log::Position> position = seq ? log_.PositionOf(event) : Fail(seq);
    if (!position) return Fail(position);
    if (*seq != event->seq()) return Wrong(event, "is not found by its id");
    if (*position <= std::exchange(position_, *position))
      return Wrong(event, "was moved in the feed");
    events_in_feed_ += *position <= last_ ? 1 : 0;

    closed_calls_ += closed->size();
    for (const projector::Call& call : *closed) {
      const auto stored = log_.GetEntry(index::ClosedCallKey(event.run(), call.step, event->seq()));
      if (!stored) return Fail(stored);
      if (projector::UnpackCall(stored->value_or("")) != call) return Stale("a closed call");
      if (auto guarded = CheckGuards(call); !guarded) return guarded;
    }
    const auto snapshot = log_.GetEntry(index::SnapshotKey(event.run(), event->seq()));
    if (!snapshot) return Fail(snapshot);
    const std::optional<std::string>& bytes = *snapshot;
    return !bytes || projector::UnpackState(*bytes) == state_ ? Result<void>()
                                                              : Stale("the snapshot");
  }

  // What keeps a done call's action from being repeated. A later call may have taken its place.
  Result<void> CheckGuards(const projector::Call& call) const {
    if (call.state != projector::CallState::done) return {};
    std::vector<std::string> keys;
    if (call.repeat != fb::Repeat::safe) keys.push_back(ActionKey(history_.run(), call));
    if (HoldsOnce(call)) keys.push_back(Key(kOnce, call.guards.once));
    for (const std::string& key : keys) {
      const auto stored = log_.GetEntry(key);
      if (!stored) return Fail(stored);
      if (!stored->has_value()) return Stale("the index of actions or of once");
    }
    return {};
  }

  Result<void> CheckIndexes() const {
    const auto loaded = history_.Load();
    if (!loaded) return Fail(loaded);
    if (loaded->state.version != state_.version || state_.version == 0)
      return Stale("a snapshot or an index");
    std::vector<log::Entry> entries;
    index::AddChanges(history_.source().features, history_.run(), {}, state_, entries);
    for (const log::Entry& entry : entries) {
      const auto stored = log_.GetEntry(entry.key);
      if (!stored) return Fail(stored);
      const bool same =
          entry.key.front() == index::kWatched ? stored->has_value() : *stored == entry.value;
      if (!same) return Stale("an index");
    }
    return {};
  }

  Result<void> CheckClosedCallsAreAll() const {
    std::size_t stored = 0;
    auto scanned = log_.Scan(Key(index::kClosedCalls, history_.run()), "",
                             [&](std::string_view key, std::string_view) {
                               stored += ~LastNumber(key) <= state_.version ? 1 : 0;
                               return true;
                             });
    return !scanned || stored == closed_calls_ ? scanned : Stale("a closed call");
  }

  Failure Stale(std::string_view what) const {
    return Fail(Code::kCorrupt,
                "{} at event {} of run '{}' differs from a replay; `serve --reindex` rebuilds it",
                what, state_.version, history_.run());
  }

  const log::Log& log_;
  const History history_;
  const log::Position last_;
  Verdict& verdict_;
  Unvouched unvouched_;
  projector::State state_;
  log::Position position_ = 0;
  std::uint64_t events_in_feed_ = 0;
  std::size_t closed_calls_ = 0;
};

class StoreVerifier {
 public:
  StoreVerifier(const log::Log& log, Features features, const std::function<bool()>& go_on)
      : log_(log), features_(features), go_on_(go_on) {}

  Result<Verdict> Verify() {
    const auto built_by = log_.GetEntry(Key(index::kBuiltBy));
    if (built_by && *built_by != std::to_string(projector::kProjectorVersion)) {
      return Fail(Code::kInvalid,
                  "this version has not built the store's indexes; start the server on it once");
    }
    const auto followed = log_.Follow("", "", [&](const Event& event, std::string_view cursor) {
      Note(event.run(), CheckInFeed(event, cursor));
      return Going();
    });
    if (!followed) Note("", Fail(followed));
    for (const auto& [run, head] : erased_) {
      if (followed)
        verdict_.Add(
            run,
            fmt::format("event 1 of run '{}' has lost its content, and no erasure is on the record",
                        run));
    }

    std::uint64_t in_runs = 0;
    const std::string table = Key(index::kRuns);
    Note("", log_.Scan(table, "", [&](std::string_view key, std::string_view) {
      const std::string run(index::RunOf(key, table));
      RunVerifier one(log_, features_, run, verdict_.events, verdict_);
      Note(run, one.Verify());
      in_runs += one.events_in_feed();
      ++verdict_.runs;
      return Going();
    }));
    if (verdict_.findings.empty() && in_runs != live_events_) {
      verdict_.Add("",
                   fmt::format("the runs hold {} events, and the feed {}", in_runs, live_events_));
    }
    for (const char other : {index::kByLabel, index::kByStatus}) {
      Note("", log_.Scan(Key(other), "", [&](std::string_view key, std::string_view) {
        Note("", CheckIsCalledFor(std::string(key)));
        return Going();
      }));
    }
    if (!go_on_()) return Fail(Code::kOverloaded, "the server is stopping");
    if (!status_) return Fail(status_);
    return verdict_;
  }

 private:
  bool Going() const { return status_ && go_on_(); }

  // Damage is a finding. Any other failure means that there is no verdict.
  void Note(std::string_view run, const Result<void>& result) {
    if (result) return;
    if (result.error().code == Code::kCorrupt) return verdict_.Add(run, result.error().message);
    status_ = result;
  }

  Result<void> Need(const std::string& key, const Event& event, std::string_view how) const {
    const auto entry = log_.GetEntry(key);
    if (!entry) return Fail(entry);
    return entry->has_value() ? Result<void>() : Wrong(event, how);
  }

  Result<void> CheckInFeed(const Event& event, std::string_view cursor) {
    ++verdict_.events;
    Note("", CheckTree(event, cursor));
    const std::string run(event.run());
    if (event->seq() == 1 && (event.stripped() || !Need(Key(index::kRuns, run), event, ""))) {
      // An erasure that a crash cut short leaves whole events and no list entry.
      if (auto erasing = Need(Key(index::kErasing, run), event, "is in no list of runs");
          !event.stripped() && !erasing)
        return erasing;
      if (!erased_.emplace(run, log::Head()).second)
        return Wrong(event, "follows an erasure that is not on the record");
    }
    if (const auto life = erased_.find(run); life != erased_.end()) {
      Result<void> linked =
          log::CheckLink(std::exchange(life->second, {event->seq(), event.hash()}), event);
      if (event->kind() != fb::Kind::run_erased) return linked;
      erased_.erase(life);
      return linked ? Need(Key(index::kErased, run), event, "is not in the index of erased runs")
                    : linked;
    }
    ++live_events_;
    if (event.stripped())
      return Wrong(event, "has lost its content, and no erasure is on the record");
    const Result<log::Position> position = log_.PositionOf(event);
    if (!position) return Fail(position);
    return *position == verdict_.events ? Result<void>() : Wrong(event, "was moved in the feed");
  }

  Result<void> CheckTree(const Event& event, std::string_view cursor) {
    std::vector<log::Entry> nodes;
    edge_.Add(event, cursor, nodes);
    // A wrong node makes those above it wrong too, and one finding is enough.
    for (const log::Entry& node : tree_differs_ ? std::vector<log::Entry>() : nodes) {
      const auto stored = log_.GetEntry(node.key);
      if (!stored) return Fail(stored);
      const std::string hash = node.value.value_or("").substr(0, sizeof(Hash));
      tree_differs_ = !stored->value_or(hash).starts_with(hash);
      if (!tree_differs_) continue;
      return Fail(Code::kCorrupt, "the feed up to its event {} is not what the tree was built on",
                  verdict_.events);
    }
    return {};
  }

  // An entry that finds a run by what it no longer is.
  Result<void> CheckIsCalledFor(const std::string& key) const {
    const std::size_t prefix =
        key.front() == index::kByLabel ? index::LabelPrefix("").size() : key.find('\0') + 1;
    const std::string run(index::RunOf(key, std::string_view(key).substr(0, prefix)));
    const auto summary = log_.GetEntry(Key(index::kRuns, run));
    if (!summary) return Fail(summary);
    if (std::ranges::count(index::FindersOf(run, json::Value(summary->value_or(""))), key) > 0)
      return {};
    // Unless the run has moved on meanwhile.
    const auto still = log_.GetEntry(key);
    const auto again = log_.GetEntry(Key(index::kRuns, run));
    if (!still || !again) return still ? Fail(again) : Fail(still);
    if (!still->has_value() || *again != *summary) return {};
    return Fail(Code::kCorrupt,
                "an index finds run '{}' by what it is not; `serve --reindex` rebuilds it", run);
  }

  const log::Log& log_;
  const Features features_;
  const std::function<bool()>& go_on_;
  Verdict verdict_;
  Result<void> status_;
  std::map<std::string, log::Head> erased_;  // The erased runs that the feed is in the middle of.
  std::uint64_t live_events_ = 0;
  MerkleEdge edge_;
  bool tree_differs_ = false;
};

}  // namespace

Result<Verdict> VerifyStore(const log::Log& log, Features features,
                            const std::function<bool()>& go_on) {
  return StoreVerifier(log, features, go_on).Verify();
}

Result<Verdict> VerifyRun(const log::Log& log, Features features, const std::string& run) {
  Verdict verdict{1, 0, {}};
  RunVerifier verifier(log, features, run, 0, verdict);
  const Result<void> verified = verifier.Verify();
  const Result<Event> last = LastEvent(log, run);
  if (!last && last.error().code != Code::kCorrupt) return Fail(last);
  if (!verified && verified.error().code != Code::kCorrupt) return Fail(verified);
  verdict.events = verifier.version();
  if (!verified) verdict.Add(run, verified.error().message);
  return verdict;
}

}  // namespace oncelog::service
