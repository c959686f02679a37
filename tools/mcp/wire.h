#pragma once

#include <cstdio>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

namespace oncelog::mcp {

// Lines to and from one side. One thread reads, and any may write. Both block.
class Wire {
 public:
  Wire(int input, int output) : input_(fdopen(input, "r")), output_(output) {}

  // Less its line feed. Nothing at the end.
  std::optional<std::string> Read();
  // Whether all of it went out. If `wanted` is given, it is asked with no other write in between.
  bool Write(std::string line, const std::function<bool()>& wanted = nullptr);
  // Does nothing while a write is stuck.
  void CloseOutput();

 private:
  std::FILE* const input_;
  std::mutex writing_;
  int output_;
};

}  // namespace oncelog::mcp
