#pragma once

#include <functional>
#include <string>

namespace oncelog::service {

// A part, if the engine has one, that answers the query parameter `mask`. It may block.
struct ReplyMask {
  std::function<std::string(std::string_view reply)> apply;
};

}  // namespace oncelog::service
