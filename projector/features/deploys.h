#pragma once

#include "projector/draft.h"

// What a run in flight needs when its program changes.
namespace oncelog::projector {

// Whether every replay meets it: a step of the program's own, and not one inside a tool.
inline bool IsProgramsStep(const Call& call) { return call.turn == 0 && !call.guards.inner; }

// After an intent has made the call.
void NoteStep(State& state, Call& call, const Event& intent);
// For the program's other steps: its memos, and what it says.
void NoteOtherStep(State& state, const Event& event);

void ReadUnfit(Fields& data, Draft& draft);
// The tool does not take the call's input. A person decides if one has vouched for the call, or if
// it was ever attempted. Otherwise it is cancelled, and the model can ask anew.
Result<void> TakeUnfit(Call& call, const Event& tool_unfit);

}  // namespace oncelog::projector
