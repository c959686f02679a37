#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "formats/history/recorder.h"

// Agents send much under the user's role that no person typed. These tell the two apart.
namespace oncelog::history {

// One text, in its order. The agent wrote what is before and after.
struct Prompt {
  std::string_view before = {};
  std::string_view typed = {};
  std::string_view after = {};
};

// How an agent wraps what a person types.
struct Voice {
  std::string_view agent;  // The author of the rest.
  Prompt (*split)(std::string_view text);
};

// Leading white space aside.
bool BeginsWithAny(std::string_view text, std::initializer_list<std::string_view> starts);
std::string_view Trimmed(std::string_view text);
// What is inside the first <tag …> and the last </tag> counts as typed.
std::optional<Prompt> TypedIn(std::string_view tag, std::string_view text);
// What stands between the first `open` and the next `close`.
std::string_view Enclosed(std::string_view text, std::string_view open, std::string_view close);

// Adds content as a message for each author in turn. `author` is that of what counts as typed. If
// anything does, it returns where the first message stands.
std::optional<Recorder::Mark> Say(Recorder& run, json::Value content, const Voice& voice,
                                  std::string_view author = "");

}  // namespace oncelog::history
