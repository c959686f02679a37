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
// (ID.call1, …) in the model's order, and last model.done, under ID itself. A call that must not
// run is followed by a tool.settled that cancels it.
Result<std::vector<NewEvent>> ExpandResponse(const std::string& id, json::Value data);

}  // namespace oncelog::formats
