#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "base/result.h"

namespace oncelog::formats {

struct NewEvent {
  std::string id;
  std::string type;
  std::string data;
};

// The events that a model.response stands for: model.output (ID.output1, …) and tool.intent
// (ID.call1, …) in the model's order, and then model.done, under ID itself. A call that must not
// run is followed by a tool.settled that cancels it, and an answer that was cut off by a
// user.message (ID.again) that asks for a whole one.
// Tokens that were spent beside the turn come as model.usage (ID.usage1, …), before model.done.
// For `portable`, see Reply.
Result<std::vector<NewEvent>> ExpandResponse(const std::string& id, json::Value data,
                                             bool portable = false);

// Whether the response behind this model.done's data was read as `portable`.
inline bool WasPortable(json::Value done) { return done["response"].missing(); }

}  // namespace oncelog::formats
