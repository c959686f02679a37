#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace oncelog::test {

// A file or a directory of the Disk: what a reader sees, and what a power cut may leave.
class Node {
 public:
  using Entries = std::map<std::string, std::shared_ptr<Node>>;

  explicit Node(bool directory) : directory_(directory) {}

  bool is_directory() const { return directory_; }
  const std::string& bytes() const { return bytes_; }
  const Entries& entries() const { return entries_.back(); }

  // Or any file below it.
  bool Holds(std::string_view bytes) const;

  void Write(std::size_t offset, std::string_view bytes);
  // Taken to reach the disk at once, which is the worse case.
  void Truncate(std::size_t size);
  // One change, which a power cut keeps or undoes as a whole.
  void SetEntries(Entries entries) { entries_.push_back(std::move(entries)); }
  void Sync();
  // Of all below it too. `surviving` says how many are left of so many unsynced bytes or changes.
  void LosePower(const std::function<std::size_t(std::size_t)>& surviving);

 private:
  struct Overwrite {
    std::size_t offset;
    std::string bytes;
  };

  const bool directory_;
  std::string bytes_;
  std::string synced_;
  std::vector<Overwrite> overwrites_;  // Of synced bytes, since the last sync.
  std::vector<Entries> entries_{1};    // As last synced, and after each change since.
};

}  // namespace oncelog::test
