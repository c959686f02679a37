#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "base/process.h"

// What the demo and the benchmark need to run copies of this program.
namespace oncelog::cli {

// A fresh directory, removed with all in it when this is destroyed.
class ScratchDirectory {
 public:
  // Throws filesystem_error if it cannot be made.
  explicit ScratchDirectory(
      const std::filesystem::path& parent = std::filesystem::temp_directory_path());
  ~ScratchDirectory();
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

// Starts this program with `arguments`. The child ends if we do, and logs only errors.
Result<std::unique_ptr<Process>> StartSelf(std::vector<std::string> arguments);

struct Listener {
  std::unique_ptr<Process> process;
  std::string url;
};

// The same, for a command that prints "listening on URL" when it is ready.
Result<Listener> StartListener(std::vector<std::string> arguments);

// What a child that StartSelf started calls first.
void BecomeChild();

}  // namespace oncelog::cli
