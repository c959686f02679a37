#include "tools/mcp/wire.h"

#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <utility>

namespace oncelog::mcp {

std::optional<std::string> Wire::Read() {
  char* bytes = nullptr;
  std::size_t room = 0;
  const ssize_t size = getline(&bytes, &room, input_);
  const std::unique_ptr<char, void (*)(void*)> owned(bytes, std::free);
  if (size <= 0) return std::nullopt;
  return std::string(bytes, bytes[size - 1] == '\n' ? size - 1 : size);
}

bool Wire::Write(std::string line, const std::function<bool()>& wanted) {
  line += '\n';
  const std::lock_guard lock(writing_);
  if (output_ < 0 || (wanted && !wanted())) return false;
  for (std::size_t at = 0; at < line.size();) {
    const ssize_t written = write(output_, line.data() + at, line.size() - at);
    if (written < 0 && errno != EINTR) return false;
    at += std::max<ssize_t>(written, 0);
  }
  return true;
}

void Wire::CloseOutput() {
  if (const std::unique_lock lock(writing_, std::try_to_lock); lock && output_ >= 0)
    close(std::exchange(output_, -1));
}

}  // namespace oncelog::mcp
