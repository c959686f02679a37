#pragma once

#include "formats/history/readers.h"

// What Claude Code shows the model under the user's role.
namespace oncelog::history {

inline constexpr std::string_view kClaudeCodeName = "claude-code";

// `prompter` is the author of the run's prompts: empty for a person.
void ReadClaudeCodeUser(const json::Object& record, std::string_view prompter, Recorder& run);
// False for one that the model does not see.
bool ReadClaudeCodeAttachment(const json::Object& record, std::string_view prompter, Recorder& run);

}  // namespace oncelog::history
