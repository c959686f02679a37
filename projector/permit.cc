#include "projector/permit.h"

#include <unordered_set>

#include "base/json_writer.h"
#include "projector/redaction.h"

namespace oncelog::projector {
namespace {

// A tool.call that no tool.result for its call follows. Its sender may be about to run the tool.
const Draft* UnansweredCall(std::span<const Draft> batch) {
  std::unordered_set<std::string_view> answered;
  for (auto draft = batch.rbegin(); draft != batch.rend(); ++draft) {
    const fb::EventT& event = draft->event;
    if (event.kind == fb::Kind::tool_result) answered.insert(event.call);
    if (event.kind == fb::Kind::tool_call && answered.erase(event.call) == 0) return &*draft;
  }
  return nullptr;
}

Failure LeaseRequired(std::string_view call) {
  return Fail(Code::kLeaseRequired,
              "the tool.call for '{}' has no tool.result after it; resume the run and send its "
              "epoch to start a tool",
              call);
}

Result<void> NeedsNoLease(const State& state, const Draft& draft) {
  if (!state.lease || draft.open_to != OpenTo::kWorker) return {};
  return Fail(
      Code::kLeaseHeld,
      "event '{}': only the worker that holds the lease, '{}', may append {}; send its epoch",
      draft.event.id, state.lease->worker, draft.event.type);
}

// A result is evidence, however late it comes.
bool IsResult(const Draft& draft) { return draft.event.kind == fb::Kind::tool_result; }

Result<void> CheckBatchFence(const State& state, Epoch epoch, std::span<const Draft> batch,
                             bool resent) {
  if (epoch != 0) {
    // A resend may be answered under an old epoch, unless the answer would read as a permission.
    const bool passes = state.holds(epoch) || std::ranges::all_of(batch, IsResult) ||
                        (resent && UnansweredCall(batch) == nullptr);
    return passes ? Result<void>() : Fenced(state, epoch);
  }
  for (const Draft& draft : batch) {
    if (auto free = NeedsNoLease(state, draft); !free) return free;
  }
  const Draft* call = UnansweredCall(batch);
  return call != nullptr ? LeaseRequired(call->event.call) : Result<void>();
}

}  // namespace

Failure Fenced(const State& state, Epoch epoch) {
  if (state.lease) {
    return Fail(Code::kFenced,
                "epoch {} is not the open lease's: '{}' holds epoch {}; start nothing", epoch,
                state.lease->worker, state.epoch);
  }
  if (!state.has_ended())
    return Fail(Code::kFenced, "epoch {} has no open lease; resume the run for a new one", epoch);
  const char* outcome = EnumNameOutcome(state.ended);
  Failure ended =
      Fail(Code::kFenced, "epoch {} has no open lease; the run has ended as {}", epoch, outcome);
  ended.value().members.emplace_back("outcome", json::Quoted(outcome));
  return ended;
}

Failure IdConflict(const Event& stored) {
  return Fail(Code::kIdConflict,
              "the id '{}' belongs to the {} at seq {}, which has other data; use a fresh id",
              stored.id(), stored.type(), stored->seq());
}

bool IsResend(const Draft& draft, const Event& stored) {
  const json::Value data(draft.event.data);
  return stored.type() == draft.event.type &&
         (json::Equal(stored.data(), data) || MayBeLeftOf(data, stored));
}

Result<bool> Permit(const State& state, Epoch epoch, std::span<const Draft> batch,
                    std::span<const std::optional<Event>> stored, std::size_t& refused) {
  Result<void> ids;
  bool resent = true;
  for (std::size_t i = 0; i < batch.size(); ++i) {
    const std::optional<Event>& earlier = stored[i];
    const bool same = earlier && IsResend(batch[i], *earlier);
    resent = resent && same;
    if (!earlier || !ids) continue;
    if (!same) {
      ids = IdConflict(*earlier);
    } else if ((*earlier)->kind() == fb::Kind::tool_call && (*earlier)->epoch() != epoch) {
      ids = Fail(Code::kNotCallable, "that permission went to another epoch; use a fresh id");
      refused = i;
    }
  }
  if (auto fence = CheckBatchFence(state, epoch, batch, resent); !fence) return Fail(fence);
  return ids ? Result<bool>(resent) : Fail(ids);
}

Result<void> CheckFence(const State& state, const Draft& draft) {
  const Epoch epoch = draft.event.epoch;
  if (epoch == 0) return NeedsNoLease(state, draft);
  // The rest of the batch that ends a run comes under the lease that it ended.
  const bool ending = state.has_ended() && epoch == state.epoch;
  const bool passes =
      state.holds(epoch) || IsResult(draft) || ending || draft.event.kind == fb::Kind::lease_began;
  return passes ? Result<void>() : Fenced(state, epoch);
}

Result<void> CheckNothingLeftRunning(const State& state) {
  if (state.lease) return {};
  const auto running = std::ranges::find_if(state.calls, [](const Call& call) {
    return call.state == CallState::running && call.child.empty();
  });
  if (running != state.calls.end()) return LeaseRequired(running->id);
  return {};
}

Result<void> CheckSameStep(const Draft& intent, const Event& stored) {
  // The intent may have come with a model's response, so nothing else need agree.
  const json::Value first = stored.data()["input"];
  const json::Value again = json::Value(intent.event.data)["input"];
  // An adopted call may spell its numbers otherwise.
  const bool equal = json::Equal(first, again) ||
                     (stored.redacted() && stored->action() == intent.event.action) ||
                     (stored.id() != intent.event.id &&
                      Canonical(first, json::kByValue) == Canonical(again, json::kByValue));
  const bool same =
      stored->kind() == fb::Kind::tool_intent && Text(stored->tool()) == intent.event.tool && equal;
  return same ? Result<void>() : IdConflict(stored);
}

std::string_view Adoptable(const State& state, std::uint64_t action) {
  for (const fb::CallRefT& closed : *state.undelivered) {
    if (closed.action == action) return closed.id;
  }
  for (const Call& call : state.calls) {
    if (call.guards.adopted_as == action && !call.rewound) return call.id;
  }
  return {};
}

bool Executes(const Call& call, Seq tool_call) {
  // A call is running only under the open lease, which the fence has shown to be the asker's.
  return call.state == CallState::running && call.attempts.back().seq == tool_call;
}

}  // namespace oncelog::projector
