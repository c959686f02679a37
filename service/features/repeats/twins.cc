#include "service/features/repeats/twins.h"

#include "projector/features/deploys.h"
#include "projector/features/repeats.h"
#include "service/features/approvals/approvals.h"
#include "service/features/forks/forks.h"

namespace oncelog::service {
namespace {

struct Twin {
  std::string call;
  std::string run;  // Empty for one of the run's own, which holds nothing up.
};

// It is written only once two calls have had the action, so most steps read and write nothing for
// it.
std::string CountKey(std::string_view run, std::uint64_t action) {
  return Key(kActions, run, action) += '#';
}

// An equal call of the origin that the fork's transcript cannot know the outcome of.
Result<std::string> TwinInOrigin(const Origin& origin, std::uint64_t action) {
  for (const Call& call : origin.now.calls) {
    if (call.guards.action == action && (HadEffect(call) || call.step <= origin.then.step))
      return call.id;
  }
  for (const projector::CallRefs* list :
       {&origin.now.abandoned, &origin.now.kept, &origin.then.kept}) {
    const auto found = std::ranges::find(**list, action, &fb::CallRefT::action);
    if (found != (*list)->end()) return found->id;
  }
  for (const CallState state : {CallState::done, CallState::failed}) {
    const auto id = origin.history.Entry(ActionKey(origin.history.run(), action, state));
    const auto call = id ? origin.history.FindCall(origin.now, id->value_or("")) : Fail(id);
    if (!call) return Fail(call);
    if (const std::optional<Call>& found = *call; found && found->outcome > origin.then.version)
      return found->id;
  }
  return "";
}

Result<Twin> FindTwin(const History& history, const State& state, std::uint64_t action) {
  Twin twin;
  const auto looked = ForEachOrigin(history, state, [&](const Origin& origin) -> Result<void> {
    const Result<std::string> call = twin.call.empty() ? TwinInOrigin(origin, action) : "";
    if (call && !call->empty()) twin = {*call, origin.history.run()};
    return StatusOf(call);
  });
  if (!looked) return Fail(looked);
  if (!twin.call.empty()) return twin;
  const auto done = history.Entry(ActionKey(history.run(), action, CallState::done));
  if (!done) return Fail(done);
  return Twin{done->value_or(""), ""};
}

}  // namespace

std::string ActionKey(std::string_view run, std::uint64_t action, CallState state) {
  return Key(kActions, run, action) += static_cast<char>(state);
}

std::string ActionKey(std::string_view run, const Call& closed) {
  return ActionKey(run, closed.guards.action, closed.state);
}

Result<DoneCalls> DoneSoFar(const History& history, const State& state, std::uint64_t action) {
  const auto id = history.Entry(ActionKey(history.run(), action, CallState::done));
  if (!id) return Fail(id);
  if (!id->has_value()) return DoneCalls();
  auto last = history.FindCall(state, id->value_or(""));
  const auto count = last ? history.Entry(CountKey(history.run(), action)) : Fail(last);
  if (!count) return Fail(count);
  DoneCalls done{std::move(*last)};
  done.steps =
      ParseCount(count->value_or("")).value_or(done.last && IsProgramsStep(*done.last) ? 1 : 0);
  return done;
}

Result<void> IndexActions(const History& history, const State& state, const Event& event,
                          const std::vector<Call>& closed, Staged& staged) {
  for (const Call& call : closed) {
    const fb::GuardsT& guards = call.guards;
    const bool done = call.state == CallState::done;
    if ((!done && call.state != CallState::failed) || call.outcome != event->seq() ||
        call.repeat == fb::Repeat::safe || event.decided()["supplies"])
      continue;
    if (done && (!guards.twin.empty() || guards.overlapped)) {
      const Result<DoneCalls> before = DoneSoFar(history, state, guards.action);
      if (!before) return Fail(before);
      staged.Put(CountKey(event.run(), guards.action),
                 std::to_string(before->steps + (IsProgramsStep(call) ? 1 : 0)));
    }
    staged.Put(ActionKey(event.run(), call), call.id);
  }
  return {};
}

Result<void> DecideTwin(Transaction& transaction, Draft& draft) {
  const fb::EventT& event = draft.event;
  std::optional<std::uint64_t> action;
  if (event.kind == fb::Kind::tool_intent && event.repeat != fb::Repeat::safe)
    action = event.action;
  if (event.kind == fb::Kind::tool_approval) {
    const Call* call = transaction.state().OpenCall(event.call);
    const json::Object data{json::Value(event.data)};
    if (call != nullptr && call->repeat != fb::Repeat::safe && data["decision"].is("change"))
      action = projector::ActionOf(call->tool, data["input"]);
  }
  if (!action) return {};
  const Result<Twin> twin = FindTwin(transaction.history(), transaction.state(), *action);
  if (!twin || twin->call.empty()) return StatusOf(twin);
  if (!twin->run.empty()) NoteApproval(draft);
  NoteDecided(draft, "twin", json::Quoted(twin->call));
  if (!twin->run.empty()) NoteDecided(draft, "twin_run", json::Quoted(twin->run));
  return {};
}

}  // namespace oncelog::service
