#include "projector/features/forks.h"

#include "projector/features/children.h"
#include "projector/transcript/turns.h"

namespace oncelog::projector {

void ReadForked(Fields& data, Draft& draft) {
  ReadConfigured(data, draft);
  data.Id("from", Fields::kRequired);
  data.Id("life", Fields::kRequired);
  data.Integer("at", Fields::kRequired, 1);
  data.Integer("depth", Fields::kRequired, 1, kForkDepthMax);
  data.Flag("awaits_model");
  data.Flag("has_messages");
  data.Flag("has_facts");
}

Result<void> BeginFork(State& state, const Event& run_forked) {
  if (state.version != 0) return Fail(Code::kInvalid, "it must be the run's first event");
  const json::Object data(run_forked.data());
  fb::OriginT& origin = state.origin.Edit();
  origin.run = data["from"].String();
  origin.life = data["life"].String();
  origin.at = data["at"].Integer().value_or(0);
  origin.depth = data["depth"].Integer().value_or(0);
  origin.awaits_model = data["awaits_model"].is_true();
  origin.has_facts = data["has_facts"].is_true();
  origin.shown = data["has_messages"].is_true();
  if (data["input"]) state.started = run_forked->seq();
  TakePayers(state, run_forked);
  state.signed_from = 0;  // Its agent is the origin's, so the origin's signatures hold.
  state.opaque_from = 0;
  return {};
}

Result<void> CoverInherited(State& state, Place through) {
  if (through < 0 && !state.origin->shown) {
    return Fail(Code::kBadRange, "data.through is {}, but no inherited message is shown", through);
  }
  if (through < 0) state.origin.Edit().through = through;
  if (through > 0 && state.origin->shown) state.origin.Edit().shown = false;
  return {};
}

State AsInherited(State origin) {
  for (Call& call : std::exchange(origin.calls, {})) {
    const CallState before = std::exchange(call.state, CallState::abandoned);
    if (!call.rewound) ShowOutcome(origin, call, before, origin.version + 1);
  }
  return origin;
}

void Inherit(const State& state, std::shared_ptr<const Transcript> inherited, Transcript& own) {
  const fb::OriginT& origin = *state.origin;
  const Place shift = ShiftOf(origin);
  // A model may have seen these words: never reword them.
  constexpr std::string_view kGone =
      R"("The messages that stood here were in a run that is gone.")";
  std::vector<Message> messages = {{.seq = -1, .content = {{.text = json::Value(kGone)}}}};
  if (inherited) {
    messages = inherited->messages;
    for (Message& message : messages) {
      message.seq += shift;
      message.shift += shift;
    }
    if (state.signed_from == 0) own.signed_from = inherited->signed_from + shift;
    if (state.opaque_from == 0) own.opaque_from = inherited->opaque_from + shift;
    own.kept_origin = std::move(inherited);
  }
  auto place = own.messages.begin();
  if (place != own.messages.end() && place->seq == 0) {
    place->seq = origin.through;
    auto end =
        std::ranges::find_if(messages.rbegin(), messages.rend(), [&](const Message& message) {
          return message.role != Role::kTool && message.seq == origin.through;
        }).base();
    if (end != messages.begin()) place->final_answer = std::prev(end)->final_answer;
    while (end != messages.end() && end->role == Role::kTool) ++end;
    messages.erase(messages.begin(), end);
    ++place;
  }
  own.messages.insert(place, messages.begin(), messages.end());
}

}  // namespace oncelog::projector
