#pragma once

#include "projector/draft.h"
#include "projector/views.h"

// Calls that wait for a time or a signal, and the signals that are kept for them.
namespace oncelog::projector {

void ReadSignal(Fields& data, Draft& draft);
Result<void> KeepSignal(State& state, const Event& signal_sent);

Result<void> BeginWait(Call& call, const Event& tool_waiting);
// After the server has settled a wait: why, and which signal it took.
void EndWait(State& state, Call& call, const Event& tool_settled);

// The first deadline of the run's waits, or 0.
Millis FirstDeadline(const State& state);
void WriteWait(json::Writer& out, const Call& call);

}  // namespace oncelog::projector
