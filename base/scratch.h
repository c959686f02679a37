#pragma once

#include <filesystem>

namespace oncelog {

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

}  // namespace oncelog
