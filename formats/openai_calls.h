#pragma once

#include "formats/openai.h"

// The kinds of call that the Responses API leaves to its client, and the items that answer them.
namespace oncelog::formats::openai {

inline constexpr std::string_view kResponses = "openai-responses";

// Adds the item to `reply` if it is such a call, and says whether it was.
bool ReadCall(const json::Object& item, Reply& reply);

// Whether the call and its outcome fit the items of its kind. All fit a function's.
bool FitsItsKind(const Piece& call, const Outcome& outcome);
// Whether a call of that type is refused without its id, and so without the reasoning before it.
bool NeedsItsId(json::Value type);

// Each writes one item's members. What the output has no room for is added to `aside`.
void WriteCall(json::Writer& out, const Piece& call);
void WriteOutput(json::Writer& out, const Piece& call, const Outcome& outcome,
                 std::vector<Piece>& aside);

// One part of a user's message, or of an output.
void WriteInputPart(json::Writer& out, const Piece& piece);

}  // namespace oncelog::formats::openai
