#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace oncelog::test {

// What a provider would refuse in a request body; docs/reference/formats.md lists the rules. It
// shares no code with the renderers. Unless `ready`, the body may be empty or end on the model.
std::vector<std::string> BrokenRules(std::string_view format, json::Value body, bool ready);

// The body's messages, items or contents.
std::vector<json::Value> MessagesOf(json::Value body);

// The id of the program inside the provider that the body's last turn leaves waiting, or empty.
std::string WaitingProgram(json::Value body);

}  // namespace oncelog::test
