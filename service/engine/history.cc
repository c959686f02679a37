#include "service/engine/history.h"

#include "base/text.h"
#include "log/chain.h"
#include "projector/apply.h"
#include "projector/snapshot.h"

namespace oncelog::service {

void Staged::Put(std::string key, std::string value) {
  written[key] = value;
  batch.entries.push_back({std::move(key), std::move(value)});
}

void Staged::Swap(const std::string& key, const std::optional<std::string>& seen,
                  std::optional<std::string> value) {
  const auto made = std::ranges::find_if(
      batch.swaps, [&](const log::Swap& swap) { return swap.entry.key == key; });
  log::Swap& swap =
      made != batch.swaps.end() ? *made : batch.swaps.emplace_back(log::Swap{{key, {}}, seen});
  written[key] = swap.entry.value = std::move(value);
}

History History::Of(std::string run) const {
  History other(source_, std::move(run));
  other.meter_ = meter_;
  return other;
}

Result<bool> History::IsNew() const {
  const auto listed = log().GetEntry(Key(index::kRuns, run_));
  if (!listed || listed->has_value()) return listed ? Result<bool>(false) : Fail(listed);
  const auto first = log().Get(run_, 1);
  if (!first) return Fail(first);
  return !first->has_value();
}

Result<std::optional<Epoch>> History::ErasedEpoch() const {
  const auto entry = log().GetEntry(Key(index::kErased, run_));
  if (!entry) return Fail(entry);
  const std::optional<std::string>& epoch = *entry;
  return epoch ? ParseCount(*epoch) : std::nullopt;
}

Result<bool> History::AwaitsImport(const State& state) const {
  const auto entry = Entry(Key(index::kWatched, run_));
  if (!entry) return Fail(entry);
  return *entry == std::to_string(state.version);
}

Result<Epoch> History::LastEpoch(const State& state) const {
  if (state.epoch != 0) return state.epoch;
  const auto erased = ErasedEpoch();
  if (!erased) return Fail(erased);
  return erased->value_or(0);
}

Result<Event> History::Read(Seq seq) const {
  for (const auto& staged : staged_) {
    for (const log::Extension& extension : staged->batch.extensions) {
      const Seq before = extension.expect.version;
      if (seq > before && seq - before <= extension.events.size()) {
        return extension.events[seq - before - 1];
      }
    }
  }
  auto event = log().Get(run_, seq);
  if (!event) return Fail(event);
  if (!*event) return Fail(Code::kCorrupt, "event {} of run '{}' is missing", seq, run_);
  if (auto held = meter_ != nullptr ? meter_->Count((*event)->bytes().size()) : Result<void>();
      !held)
    return Fail(held);
  return std::move(**event);
}

Result<std::optional<Event>> History::Find(std::string_view id) const {
  Result<std::optional<Seq>> seq = std::nullopt;
  for (const auto& staged : staged_) {
    if (const auto found = staged->ids.find(id); found != staged->ids.end()) seq = found->second;
  }
  if (!*seq && hoped_ != nullptr && base_->OpenCall(id) == nullptr) {
    hoped_->emplace_back(id);
  } else if (!*seq) {
    seq = log().Find(run_, id);
    if (seq && base_ != nullptr && *seq > base_->version) return std::nullopt;
  }
  if (!seq) return Fail(seq);
  if (!*seq) return std::nullopt;
  Result<Event> event = Read(**seq);
  if (!event) return Fail(event);
  return std::move(*event);
}

Result<void> History::ReadAll(const std::string& type, Seq after, Seq last,
                              const std::function<bool(const Event&)>& visit) const {
  bool more = true;
  const auto take = [&](const Event& event) {
    after = event->seq();
    return more = visit(event);
  };
  if (auto read = log().Read(run_, {after, last + 1, false, type}, take); !read) return read;
  for (const auto& staged : staged_) {
    for (const log::Extension& extension : staged->batch.extensions) {
      const Seq before = extension.expect.version;
      for (Seq seq = std::max(after, before) + 1;
           more && seq <= std::min(last, before + extension.events.size()); ++seq) {
        if (const Event& event = extension.events[seq - before - 1];
            type.empty() || event.type() == type)
          take(event);
      }
    }
  }
  return {};
}

Result<std::optional<std::string>> History::Entry(std::string_view key) const {
  for (auto staged = staged_.rbegin(); staged != staged_.rend(); ++staged) {
    if (const auto found = (*staged)->written.find(key); found != (*staged)->written.end())
      return found->second;
  }
  return log().GetEntry(key);
}

const Call* History::CallAtHand(const State& state, std::string_view id) const {
  if (const Call* open = state.OpenCall(id)) return open;
  if (staged_.empty() || staged_.back()->closed.size() != 1) return nullptr;
  const auto& [place, call] = *staged_.back()->closed.begin();
  return call.id == id && place.second == state.version ? &call : nullptr;
}

Result<std::optional<Call>> History::FindCall(const State& state, std::string_view id) const {
  if (const Call* known = CallAtHand(state, id)) return *known;
  const auto found = Find(id);
  if (!found) return Fail(found);
  const std::optional<Event>& intent = *found;
  if (!intent || (*intent)->kind() != fb::Kind::tool_intent || (*intent)->seq() > state.version) {
    return std::nullopt;
  }
  Result<Call> call = CallAtStep(state, (*intent)->step());
  if (!call) return Fail(call);
  return std::move(*call);
}

Result<Call> History::CallAtStep(const State& state, Step step) const {
  const auto open = std::ranges::lower_bound(state.calls, step, {}, &Call::step);
  if (open != state.calls.end() && open->step == step) return *open;
  for (auto staged = staged_.rbegin(); staged != staged_.rend(); ++staged) {
    const auto& closed = (*staged)->closed;
    const auto past = closed.upper_bound({step, state.version});
    if (past != closed.begin() && std::prev(past)->first.first == step)
      return std::prev(past)->second;
  }
  std::optional<Call> call;
  const auto scanned = log().Scan(Key(index::kClosedCalls, run_, step),
                                  index::ClosedCallKey(run_, step, state.version),
                                  [&](std::string_view, std::string_view bytes) {
                                    call = projector::UnpackCall(bytes);
                                    return false;
                                  });
  if (!scanned) return Fail(scanned);
  if (call) return std::move(*call);
  return Fail(Code::kCorrupt, "the index lacks step {} of run '{}', which --reindex may mend", step,
              run_);
}

Result<Call> History::NeedCall(const State& state, std::string_view id) const {
  auto call = FindCall(state, id);
  if (!call) return Fail(call);
  if (!*call) return Fail(Code::kNoSuchCall, "run '{}' has no call '{}'", run_, id);
  return std::move(**call);
}

Result<std::vector<Call>> History::Replay(State& state, const Event& event) const {
  if (auto linked = log::CheckLink({state.version, state.hash}, event); !linked)
    return Fail(linked);
  auto closed = projector::Apply(state, event, *this);
  if (closed || !IsRefusal(closed.error().code)) return closed;
  return Fail(Code::kCorrupt, "event {} of run '{}' breaks a rule: {}", event->seq(), run_,
              closed.error().message);
}

Result<History::Loaded> History::Load(Seq at) const {
  // An erasure that was cut short has left nothing to replay.
  const auto erasing = log().GetEntry(Key(index::kErasing, run_));
  if (!erasing) return Fail(erasing);
  if (erasing->has_value()) {
    const auto last = LastIn(log(), run_);
    if (!last) return Fail(last);
    if (const std::optional<Event>& event = *last;
        event && (*event)->kind() == fb::Kind::run_erased) {
      Loaded erased;
      erased.state.erased = true;
      erased.state.version = (*event)->seq();
      return erased;
    }
  }

  const Result<bool> is_new = IsNew();
  if (!is_new) return Fail(is_new);
  if (*is_new) {
    const auto erased = ErasedEpoch();
    if (!erased) return Fail(erased);
    Loaded nothing;
    nothing.state.erased = erased->has_value();
    return nothing;
  }
  return Replayed(at);
}

Result<History::Loaded> History::Replayed(Seq at) const {
  if (source_.wait == log::Wait::kNo) return Fail(Code::kWouldBlock, "the run is not in memory");
  StateCache::Kept cached;
  Result<State> known = NearestKnown(at, cached);
  if (!known) return Fail(known);
  const index::SnapshotSchedule schedule(*known);
  Loaded loaded{std::move(*known), schedule};
  Result<void> status;
  const auto read = ReadAll("", loaded.state.version, at, [&](const Event& event) {
    status = StatusOf(Replay(loaded.state, event));
    loaded.schedule.Count(event);
    return status.has_value();
  });
  if (!read) return Fail(read);
  if (!status) return Fail(status);
  if (source_.states != nullptr && loaded.state.version > (cached ? cached->version : 0)) {
    source_.states->Keep(run_, std::make_shared<const State>(loaded.state),
                         at == kLatest ? cached : nullptr);
  }
  return loaded;
}

Result<State> History::NearestKnown(Seq at, StateCache::Kept& cached) const {
  for (auto staged = staged_.rbegin(); staged != staged_.rend(); ++staged) {
    const auto past = (*staged)->rewound.upper_bound(at);
    if (past != (*staged)->rewound.begin()) return std::prev(past)->second;
  }
  if (source_.states != nullptr) cached = source_.states->Nearest(run_, at);
  const auto last = cached ? log().Get(run_, cached->version) : std::nullopt;
  if (!last) return Fail(last);
  // It may be of a batch that is not yet durable, or of an erased run with the same id.
  if (const std::optional<Event>& event = *last; !event || event->hash() != cached->hash)
    cached = nullptr;

  std::optional<State> snapshot;
  Result<std::optional<std::string>> bytes;
  const auto unpack = [&](std::string_view key, std::string_view) {
    const Seq seq = ~LastNumber(key);
    if (cached && seq <= cached->version) return false;
    bytes = log().GetEntry(index::SnapshotKey(run_, seq));
    if (bytes) snapshot = projector::UnpackState(bytes->value_or(""));
    return bytes && !snapshot;
  };
  const auto scanned =
      log().Scan(Key(index::kSnapshotSeqs, run_), index::SnapshotSeqKey(run_, at), unpack);
  if (!scanned) return Fail(scanned);
  if (!bytes) return Fail(bytes);
  return snapshot ? std::move(*snapshot) : cached ? *cached : State();
}

Result<State> History::StateAt(Seq seq) const {
  Result<Loaded> loaded = Replayed(seq);
  if (!loaded) return Fail(loaded);
  return std::move(loaded->state);
}

Result<std::optional<State>> History::LoadLife(std::string_view life, Seq at) const {
  Result<Loaded> loaded = Load(at);
  if (!loaded) return Fail(loaded);
  State& state = loaded->state;
  if (state.life() != life || (at != kLatest && state.version != at)) return std::nullopt;
  return std::move(state);
}

Result<Viewpoint> History::WholeView(const State& state, Millis now, Millis latest,
                                     std::string_view prefix) const {
  Viewpoint view = View(state, now);
  view.outside.latest = latest;
  const auto looked =
      CallEach(source_.features, &Feature::look_outside, *this, state, prefix, view.outside);
  if (!looked) return Fail(looked);
  return view;
}

Result<void> History::BuildTranscript(const State& state, projector::Transcript& transcript) const {
  const auto built = projector::BuildTranscript(View(state, state.at), transcript);
  return built ? CallEach(source_.features, &Feature::transcript, *this, state, transcript) : built;
}

Result<std::vector<std::string>> RunsUnder(const log::Reader& log, const std::string& table,
                                           std::size_t count_max, std::string_view from) {
  std::vector<std::string> runs;
  const auto scanned = log.Scan(table, from, [&](std::string_view key, std::string_view) {
    runs.emplace_back(index::RunOf(key, table));
    return runs.size() < count_max;
  });
  if (!scanned) return Fail(scanned);
  return runs;
}

Result<bool> HasEntry(const log::Reader& log, const std::string& table) {
  const auto first = RunsUnder(log, table, 1);
  if (!first) return Fail(first);
  return !first->empty();
}

Result<std::optional<Event>> LastIn(const log::Reader& log, std::string_view run, Seq up_to,
                                    const std::string& type) {
  std::optional<Event> last;
  const auto read = log.Read(run, {0, up_to + 1, true, type}, [&](const Event& event) {
    last = event;
    return false;
  });
  if (!read) return Fail(read);
  return last;
}

Result<Event> LastEvent(const log::Reader& log, const std::string& run) {
  const auto found = LastIn(log, run);
  if (!found) return Fail(found);
  if (const std::optional<Event>& last = *found)
    return (*last)->kind() == fb::Kind::run_erased ? Result<Event>(projector::Erased(run)) : *last;
  const auto erased = History({log}, run).ErasedEpoch();
  if (!erased) return Fail(erased);
  return erased->has_value() ? projector::Erased(run) : NoSuchRun(run);
}

Failure UnlessErased(const log::Reader& log, const std::string& run, const Error& error) {
  const Result<Event> last = LastEvent(log, run);
  return last ? Failure(error) : Fail(last);
}

Failure NoSuchRun(std::string_view run) {
  return Fail(Code::kNoSuchRun, "there is no run '{}'; a run begins with a resume or an append",
              run);
}

}  // namespace oncelog::service
