#include "service/history.h"

#include "base/text.h"
#include "log/chain.h"
#include "projector/apply.h"
#include "projector/snapshot.h"

namespace oncelog::service {

using projector::Call;
using projector::State;

void Staged::AddClosed(std::string_view run, Seq seq, std::vector<Call> calls) {
  for (Call& call : calls) {
    batch.entries.push_back({index::ClosedCallKey(run, call.step, seq), projector::PackCall(call)});
    const Step step = call.step;
    closed.insert_or_assign(step, std::move(call));
  }
}

Result<bool> History::IsNew() const {
  const auto listed = log_.GetEntry(Key(index::kRuns, run_));
  if (!listed || listed->has_value()) return listed ? Result<bool>(false) : Fail(listed);
  const auto first = log_.Get(run_, 1);
  if (!first) return Fail(first);
  return !first->has_value();
}

Result<std::optional<Epoch>> History::ErasedEpoch() const {
  const auto entry = log_.GetEntry(Key(index::kErased, run_));
  if (!entry) return Fail(entry);
  const std::optional<std::string>& epoch = *entry;
  return epoch ? ParseCount(*epoch) : std::nullopt;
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
  auto event = log_.Get(run_, seq);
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
  if (!*seq) seq = log_.Find(run_, id);
  if (!seq) return Fail(seq);
  if (!*seq) return std::nullopt;
  Result<Event> event = Read(**seq);
  if (!event) return Fail(event);
  return std::move(*event);
}

Result<std::optional<Call>> History::FindCall(const State& state, std::string_view id) const {
  if (const Call* open = state.OpenCall(id)) return *open;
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
    if (const auto found = closed.find(step); found != closed.end()) return found->second;
  }
  std::optional<Call> call;
  const auto scanned = log_.Scan(Key(index::kClosedCalls, run_, step),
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

Result<std::vector<Call>> History::Apply(State& state, const Event& event) const {
  const std::string_view named = Text(event->call());
  if (named.empty() || state.OpenCall(named) != nullptr) return projector::Apply(state, event, {});
  auto closed = FindCall(state, named);
  if (!closed) return Fail(closed);
  return projector::Apply(state, event, std::move(*closed));
}

Result<std::vector<Call>> History::Replay(State& state, const Event& event) const {
  if (auto linked = log::CheckLink({state.version, state.hash}, event); !linked)
    return Fail(linked);
  auto closed = Apply(state, event);
  if (closed || HttpStatus(closed.error().code) >= 500) return closed;
  return Fail(Code::kCorrupt, "event {} of run '{}' breaks a rule: {}", event->seq(), run_,
              closed.error().message);
}

Result<History::Loaded> History::Load(Seq at) const {
  // An erasure that was cut short has left nothing to replay.
  const auto erasing = log_.GetEntry(Key(index::kErasing, run_));
  if (!erasing) return Fail(erasing);
  Loaded erased_run;
  if (erasing->has_value()) {
    const auto read = log_.Read(run_, {.descending = true}, [&](const Event& last) {
      erased_run.state.erased = last->kind() == fb::Kind::run_erased;
      erased_run.state.version = last->seq();
      return false;
    });
    if (!read) return Fail(read);
  }
  if (erased_run.state.erased) return erased_run;

  const Result<bool> is_new = IsNew();
  if (!is_new) return Fail(is_new);
  if (*is_new) {
    const auto erased = ErasedEpoch();
    if (!erased) return Fail(erased);
    Loaded nothing;
    nothing.state.erased = erased->has_value();
    return nothing;
  }
  if (log::NoWait::active()) return Fail(Code::kWouldBlock, "the run is not in memory");

  std::optional<State> snapshot;
  Result<void> status;
  const auto scanned = log_.Scan(Key(index::kSnapshotSeqs, run_), index::SnapshotSeqKey(run_, at),
                                 [&](std::string_view key, std::string_view) {
                                   const auto bytes =
                                       log_.GetEntry(index::SnapshotKey(run_, ~LastNumber(key)));
                                   if (!bytes) status = Fail(bytes);
                                   if (bytes)
                                     snapshot = projector::UnpackState(bytes->value_or(""));
                                   return bytes && !snapshot;
                                 });
  if (!scanned) return Fail(scanned);
  if (!status) return Fail(status);
  Loaded loaded{std::move(snapshot).value_or(State()), {}};
  const auto read = log_.Read(run_, {loaded.state.version, at + 1}, [&](const Event& event) {
    if (const auto replayed = Replay(loaded.state, event); !replayed) status = Fail(replayed);
    loaded.schedule.Count(event);
    return status.has_value();
  });
  if (!read) return Fail(read);
  if (!status) return Fail(status);
  return loaded;
}

Failure NoSuchRun(std::string_view run) {
  return Fail(Code::kNoSuchRun, "there is no run '{}'; a run begins with a resume or an append",
              run);
}

}  // namespace oncelog::service
