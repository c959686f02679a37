#include "projector/features/streams.h"

#include <algorithm>

namespace oncelog::projector {
namespace {

// A turn that is reopened has had its part closed, so its next text begins another.
Seq PartOfTurn(const State& state) {
  if (!state.turn.continues) return state.turn.seq;
  const auto begun = std::ranges::find(*state.streams, "", &fb::StreamT::call);
  return begun != state.streams->end() ? begun->part : state.version + 1;
}

}  // namespace

void ReadText(Fields& data, Draft& draft) {
  data.String("text", Fields::kRequired);
  draft.event.call = data.Id("call");
  draft.event.attempt =
      data.Integer("attempt", draft.event.call.empty() ? Fields::kOptional : Fields::kRequired, 1)
          .value_or(0);
}

Seq OpenPart(const State& state, std::string_view call) {
  if (call.empty()) return state.turn.open() ? PartOfTurn(state) : 0;
  const Call* open = state.OpenCall(call);
  return open != nullptr && open->state == CallState::running ? open->attempts.back().seq : 0;
}

void TrackStreams(State& state, const Event& event) {
  const bool text = event->kind() == fb::Kind::stream_text;
  const Seq part = (text ? event.decided() : event.data())["part"].Integer().value_or(0);
  const auto is_it = [&](const fb::StreamT& stream) { return stream.part == part; };
  if (!text) {
    std::erase_if(state.streams.Edit(), is_it);
  } else if (std::ranges::none_of(*state.streams, is_it)) {
    state.streams.Edit().push_back({{}, part, std::string(Text(event->call()))});
  }
}

}  // namespace oncelog::projector
