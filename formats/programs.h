#pragma once

#include <string>

#include "formats/conversation.h"

// Work inside a provider can span turns: a program that calls the client's tools, or a call of its
// own that waits. The provider takes its parts back only if they are all there.
namespace oncelog::formats {

// What a block has to do with such work, by the provider's ids. Each may be empty.
struct Link {
  std::string opens = {};
  std::string closes = {};
  std::string caller = {};
};

Link LinkOf(const projector::Block& block);
// The id of the program in a `caller`. Empty if the model itself made the call.
std::string ProgramOf(json::Value caller);

// The work that cannot go on: its start is out of the transcript, or something else came before its
// end.
UsedIds BrokenPrograms(const projector::Transcript& transcript, const Dialect& dialect);

}  // namespace oncelog::formats
