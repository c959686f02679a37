#pragma once

#include "projector/draft.h"

// Text that a turn or an attempt emits before it has ended.
namespace oncelog::projector {

void ReadText(Fields& data, Draft& draft);

// The seq of the model.request or the tool.call that is open now, for that call or for none. 0 if
// there is none. For a reopened turn, that of its first text since.
Seq OpenPart(const State& state, std::string_view call);

// For a stream.text or a stream.closed.
void TrackStreams(State& state, const Event& event);

}  // namespace oncelog::projector
