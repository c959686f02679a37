#pragma once

#include "tools/client/api.h"

namespace oncelog::client {

// Text that a shell reads back as one word.
std::string ShellWord(std::string_view text);
// "oncelog COMMAND OPERANDS… OPTIONS", ready to paste. `options` are our own words.
std::string Suggest(const Api& api, std::string_view command,
                    const std::vector<std::string>& operands, std::string_view options = "");
// The same for `approve` or `refuse`. It counts only for the input and the hold of that view.
std::string SuggestDecision(const Api& api, std::string_view command, const std::string& run,
                            const json::Object& call);

}  // namespace oncelog::client
