#pragma once

#include "base/text.h"
#include "tools/client/suggest.h"

// Output for people. Whatever came from a run passes through here, and so stays text.
namespace oncelog::cli {

using client::Api;
using client::Parameter;
using client::RunPath;
using client::ShellWord;

// A string's text, or any other value's JSON, on one line.
std::string Shown(json::Value value, std::size_t characters_max = std::string::npos);

// "1 call", "2 calls".
std::string Counted(std::size_t count, std::string_view noun);

// In columns; the first row is the heading. If there is no other, it prints `if_none`.
using Rows = std::vector<std::vector<std::string>>;
void PrintTable(const Rows& rows, std::string_view if_none = "");

// Prints a reply as it is, for --json, and returns 0.
int PrintJson(std::string_view text);

// One line on standard error, in the program's name.
void Complain(std::string_view text);

// A page that is waited for while it would be empty, up to `within_ms`. So is a server that has
// gone away, with a word on standard error.
Result<std::string> AwaitPage(Api& api, const std::string& target,
                              Millis within_ms = kDurationMsMax);

// Leaves a field out for the empty text or the 0 of an option that was not given.
template <class T>
json::OnlyIf<T> IfGiven(const T& value) {
  return {value != T(), value};
}

}  // namespace oncelog::cli
