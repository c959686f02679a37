#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "tools/cli/commands.h"

// Output for people. Whatever came from a run passes through here, and so stays text.
namespace oncelog::cli {

// A string's text, or any other value's JSON, on one line.
std::string Shown(json::Value value, std::size_t characters_max = std::string::npos);

// Text that a shell reads back as one word.
std::string ShellWord(std::string_view text);
// "oncelog COMMAND OPERANDS… OPTIONS", ready to paste. `options` are our own words.
std::string Suggest(const Session& session, std::string_view command,
                    const std::vector<std::string>& operands, std::string_view options = "");

// A call's view, and what comes with it. All of the input is shown where a person must decide on
// it.
void PrintCall(const json::Object& call);
void PrintWaysToDecide(const Session& session, const std::string& run, const json::Object& call);
void PrintKeptEffects(json::Value effects, bool more);

// In columns; the first row is the heading.
void PrintTable(const std::vector<std::vector<std::string>>& rows);

// "1 call", "2 calls".
std::string Counted(std::size_t count, std::string_view noun);

// Prints a reply as it is, for --json, and returns 0.
int PrintJson(std::string_view text);

}  // namespace oncelog::cli
