#include "projector/features/rewinds.h"

#include <map>
#include "base/text.h"
#include "projector/transcript/turns.h"

namespace oncelog::projector {
namespace {

bool CannotBeUndone(const Call& call) { return call.repeat != fb::Repeat::safe && HadEffect(call); }

// The transcript is that of `then` again. This has it show what has become of its calls since.
Result<void> CatchUp(State& state, const State& then, Seq seq, const Past& past) {
  for (Call& call : state.calls) {
    const Call* was = then.OpenCall(call.id);
    call.rewound |= was == nullptr || was->rewound;
    call.gone_past = was == nullptr || was->gone_past;
  }
  // Going forward again can show a call that stays rewound. Nobody waits for that.
  GoPast(state, [](const Call& call) { return call.rewound; });
  for (Call& call : state.calls) call.gone_past |= call.rewound;

  std::map<Step, std::pair<CallState, bool>> shown;
  for (const Call& call : then.calls) shown[call.step] = {call.state, call.gone_past};
  for (const fb::CallRefT& call : *then.abandoned) shown[call.step] = {CallState::abandoned, true};
  for (const auto& [step, was] : shown) {
    Result<Call> call = past.CallAtStep(state, step);
    if (!call) return Fail(call);
    call->gone_past = was.second;
    if (!IsOpen(call->state) && call->state != was.first) ShowOutcome(state, *call, was.first, seq);
  }
  return {};
}

}  // namespace

void ReadCheckpoint(Fields& data, Draft& /*draft*/) {
  data.String("name");
  data.Id("tree");
}

void ReadBlob(Fields& data, Draft& /*draft*/) {
  const std::string hash =
      Hex(Sha256(FromBase64(data.String("base64", Fields::kRequired).String())));
  if (data.Id("sha256", Fields::kRequired) != hash)
    data.Refuse("sha256", "is not that of the bytes, which is " + hash);
}

void ReadRewound(Fields& data, Draft& /*draft*/) {
  data.Integer("to", Fields::kRequired);
  data.Id("tree");
  data.Id("from");
}

Result<State> StateToRewindTo(const State& state, Seq to, const Past& past) {
  const Seq first = state.origin->run.empty() && state.family->parent.empty() ? 0 : 1;
  if (to < first || to > state.version) {
    return Fail(Code::kBadRange, "there is no going back to seq {}; choose one from {} to {}", to,
                first, state.version);
  }
  Result<State> then = to == state.version ? state : past.StateAt(to);
  return then && then->turn.open() ? past.StateAt(then->turn.seq - 1) : then;
}

Result<std::vector<Call>> EffectsSince(const State& then, const State& state, const Past& past,
                                       std::size_t count) {
  std::map<Step, bool> earlier;  // Whether it was kept already.
  for (const Call& call : then.calls) earlier[call.step] = false;
  for (const fb::CallRefT& call : *then.kept) earlier[call.step] = true;
  std::vector<Call> effects;
  auto next = earlier.begin();
  for (Step later = then.step + 1;
       effects.size() < count && (next != earlier.end() || later <= state.step);) {
    const auto [step, was_kept] =
        next != earlier.end() ? *next++ : std::pair<const Step, bool>(later++, false);
    Result<Call> call = past.CallAtStep(state, step);
    if (!call) return Fail(call);
    if (CannotBeUndone(*call) && (was_kept || call->attempts.back().seq > then.version))
      effects.push_back(std::move(*call));
  }
  return effects;
}

Result<void> Rewind(State& state, const Event& run_rewound, const Past& past) {
  if (state.turn.open()) {
    return Fail(Code::kCallsOpen,
                "the turn begun at seq {} is open; wait for it, or take over the lease",
                state.turn.seq);
  }
  if (const auto call = std::ranges::find(state.calls, CallState::running, &Call::state);
      call != state.calls.end()) {
    return Fail(Code::kCallsOpen, "call '{}' is running; wait for its result, or end its {}",
                call->id, call->child.empty() ? "lease" : "child");
  }
  const json::Object data(run_rewound.data());
  const Seq to = data["to"].Integer().value_or(0);
  const Result<State> then = StateToRewindTo(state, to, past);
  const auto effects = then ? EffectsSince(*then, state, past) : Fail(then);
  if (!effects) return Fail(effects);

  state.kept = {};
  for (const Call& call : *effects) SetListed(state.kept, call, call.guards.action, true);
  if (!state.undelivered->empty()) {
    std::erase_if(state.undelivered.Edit(),
                  [&](const fb::CallRefT& call) { return call.step > then->step; });
  }
  state.parts = then->parts;
  state.turn = then->turn;
  state.turn.pricing =
      fb::Pricing::none;  // The sums stay, so a later piece must take nothing back.
  state.origin = then->origin;
  state.facts = then->facts;
  state.health = then->health;
  state.opaque_from = then->opaque_from;
  state.signed_from =
      state.prompt_digest == then->prompt_digest ? then->signed_from : run_rewound->seq();
  Clear(state, fb::AlertKind::unhealthy);

  fb::RewindsT& rewinds = state.rewinds.Edit();
  rewinds.bounds = then->rewinds->bounds;
  rewinds.bounds.insert(rewinds.bounds.end(), {then->version + 1, run_rewound->seq()});
  if (IsServers(run_rewound.id())) rewinds.automatic.push_back(to);
  if (data["tree"]) {
    rewinds.tree = data["tree"].String();
    rewinds.unfinished = run_rewound->seq();
  }
  return CatchUp(state, *then, run_rewound->seq(), past);
}

void TrackEffect(State& state, const Call& call) {
  if (!CannotBeUndone(call) || state.rewound(call.intent))
    SetListed(state.kept, call, call.guards.action, CannotBeUndone(call));
}

void FinishRewind(State& state, const Event& checkpoint) {
  if (state.rewinds->unfinished != 0 && checkpoint.data()["tree"].is(state.rewinds->tree))
    state.rewinds.Edit().unfinished = 0;
}

Result<void> WriteRewinding(json::Writer& out, const Viewpoint& view) {
  if (const std::vector<Seq>& bounds = view.state.rewinds->bounds; !bounds.empty()) {
    out.BeginArray("rewound");
    for (std::size_t i = 0; i < bounds.size(); i += 2)
      out.Flat("after", bounds[i] - 1, "before", bounds[i + 1]);
    out.EndArray();
  }
  if (view.state.rewinds->unfinished == 0) return {};
  const Result<Event> event = view.read(view.state.rewinds->unfinished);
  if (event) out.Field("rewinding", event->data());
  return StatusOf(event);
}

}  // namespace oncelog::projector
