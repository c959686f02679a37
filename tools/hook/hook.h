#pragma once

#include "tools/client/api.h"

// `oncelog hook claude-code`. docs/how-to/adapters/claude-code.md has its rules.
//
// Claude Code starts a process for each hook. That process only hands its event to the session's
// attendant, which the first one starts. The attendant holds the lease, remembers the tool uses
// under way, and outlives Claude Code for long enough to report what was cut off.
namespace oncelog::hook {

// What goes into Claude Code's settings, to have it run `command`.
std::string Settings(std::string_view command);

// Takes what Claude Code gives a hook, and returns what the hook prints. `reads` are further tools
// that only read. The process must have one thread. If it fails, no tool may run.
Result<std::string> Answer(const client::Api& api, std::string_view event,
                           const std::vector<std::string>& reads);

}  // namespace oncelog::hook
