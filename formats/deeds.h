#pragma once

#include <array>
#include <string>
#include <string_view>

#include "base/json.h"

// What a call does, in words that are the same for every agent. See docs/reference/search.md.
namespace oncelog::formats {

struct Deed {
  enum Kind : std::uint8_t { kOther, kCommand, kRead, kEdit, kWeb };

  Kind kind = kOther;
  std::string target = {};  // A command, or else files, addresses or queries, one on each line.
};
inline constexpr std::array<std::string_view, 5> kDeedKinds = {"other", "command", "read", "edit",
                                                               "web"};

// kOther, with no target, unless both the tool's name and the shape of its input are known.
Deed DeedOf(std::string_view tool, json::Value input);

}  // namespace oncelog::formats
