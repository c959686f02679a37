#pragma once

#include "projector/draft.h"
#include "projector/views.h"

// A request to stop, which the program hears at one of its steps.
namespace oncelog::projector {

void ReadCancel(Fields& data, Draft& draft);
// For a cancel.requested or a cancel.raised. Of each, the first counts.
Result<void> TrackCancel(State& state, const Event& event);
// After a call has changed its state.
void NoteCancelled(State& state, Call& call, const Event& event);

// Whether the run's cancel closes the call now.
bool IsStoppedByCancel(const State& state, const Call& call, Millis now);

Result<void> WriteCancel(json::Writer& out, const Viewpoint& view);

}  // namespace oncelog::projector
