#include "projector/fence.h"

#include <unordered_set>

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

}  // namespace

Failure Fenced(const State& state, Epoch epoch) {
  if (state.lease) {
    return Fail(Code::kFenced,
                "epoch {} is not the open lease's: '{}' holds epoch {}; start nothing", epoch,
                state.lease->worker, state.epoch);
  }
  return Fail(Code::kFenced, "epoch {} has no open lease; {}", epoch,
              state.has_ended() ? "the run has ended" : "resume the run for a new one");
}

Result<void> CheckFence(const State& state, Epoch epoch, std::span<const Draft> batch,
                        bool all_duplicates) {
  if (epoch != 0) {
    if (state.holds(epoch)) return {};
    const bool evidence = std::ranges::all_of(
        batch, [](const Draft& draft) { return draft.event.kind == fb::Kind::tool_result; });
    if (!batch.empty() && (evidence || (all_duplicates && UnansweredCall(batch) == nullptr)))
      return {};
    return Fenced(state, epoch);
  }
  if (state.lease) {
    const auto workers = std::ranges::find(batch, Author::kWorker, &Draft::author);
    if (workers == batch.end()) return {};
    return Fail(
        Code::kLeaseHeld,
        "event '{}': only the worker that holds the lease, '{}', may append {}; send its epoch",
        workers->event.id, state.lease->worker, workers->event.type);
  }
  if (const Draft* call = UnansweredCall(batch)) return LeaseRequired(call->event.call);
  return {};
}

Result<void> CheckNothingLeftRunning(const State& state) {
  if (state.lease) return {};
  const auto running = std::ranges::find_if(state.calls, [](const Call& call) {
    return call.state == CallState::running && call.child.empty();
  });
  if (running != state.calls.end()) return LeaseRequired(running->id);
  return {};
}

}  // namespace oncelog::projector
