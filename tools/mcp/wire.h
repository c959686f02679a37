#pragma once

#include <sys/ioctl.h>

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/io/descriptor.h"

namespace oncelog::mcp {

// Lines to and from one side. One thread reads, and any may write. Both block.
class Wire {
 public:
  Wire(int input, int output) : input_(input), lines_(fdopen(input, "r")), output_(output) {}

  // Less its line feed. Nothing at the end.
  std::optional<std::string> Read() {
    char* bytes = nullptr;
    std::size_t room = 0;
    const ssize_t size = getline(&bytes, &room, lines_);
    const std::unique_ptr<char, void (*)(void*)> owned(bytes, std::free);
    if (size <= 0) return std::nullopt;
    return std::string(bytes, bytes[size - 1] == '\n' ? size - 1 : size);
  }

  // The bytes that wait in the pipe. Any thread may ask, and it does not block.
  int Unread() const {
    int bytes = 0;
    return ioctl(input_, FIONREAD, &bytes) == 0 ? bytes : 0;
  }

  // Whether all of it went out. If `wanted` is given, it is asked with no other write in between.
  bool Write(std::string line, const std::function<bool()>& wanted = nullptr) {
    line += '\n';
    const std::lock_guard lock(writing_);
    return output_ >= 0 && (!wanted || wanted()) && WriteAll(output_, line);
  }

  // Does nothing while a write is stuck.
  void CloseOutput() {
    if (const std::unique_lock lock(writing_, std::try_to_lock); lock && output_ >= 0)
      close(std::exchange(output_, -1));
  }

 private:
  const int input_;
  std::FILE* const lines_;
  std::mutex writing_;
  int output_;
};

}  // namespace oncelog::mcp
