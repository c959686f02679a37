#pragma once

#include "projector/draft.h"

// A redacted event has lost some text, and replays as it did before.
namespace oncelog::projector {

// What stands where text was taken out.
inline constexpr std::string_view kRedactedMark = "[redacted by oncelog]";
std::size_t MarksIn(std::string_view text);

void ReadRedacted(Fields& data, Draft& draft);

// What an event's `kept` is to hold. `tool` is that of its call.
std::string KeptOf(const Event& event, std::string_view tool);
// Puts what the draft's `kept` holds in place of what was derived from its present text.
void TakeKept(Draft& draft);

// Of the `input` in an event's data, as it was written.
Hash InputDigestOf(const Event& event);
std::uint64_t InputActionOf(const Event& event, std::string_view tool);

// Whether `stored` may be what redacting or masking has left of an event with that data.
bool MayBeLeftOf(json::Value data, const Event& stored);

}  // namespace oncelog::projector
