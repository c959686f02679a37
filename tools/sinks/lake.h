#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/result.h"

namespace oncelog::sinks {

// A directory that takes a batch of files and a cursor in one atomic, durable step: the rename of
// .sink.json, which lists the synced parts that are yet to get their names.
class Lake {
 public:
  explicit Lake(const std::filesystem::path& directory);
  ~Lake();
  Lake(const Lake&) = delete;
  Lake& operator=(const Lake&) = delete;

  // Makes and locks the directory, and reads its place.
  Result<void> Open();
  const std::string& cursor() const { return place_.cursor; }

  // Finishes the latest batch, and deletes the parts of one that never counted.
  Result<void> Settle();

  // Adds one file to each folder, as "TABLE/DATE". After an error, call it again with the same
  // arguments or not at all.
  Result<void> Add(const std::map<std::string, std::string>& folders, std::string_view ending,
                   const std::string& cursor);

 private:
  struct Place {
    std::string cursor;
    std::uint64_t batch = 0;
    std::vector<std::string> files;
  };

  Result<void> ReadPlace();
  std::filesystem::path Part(std::uint64_t batch, std::size_t number) const;

  const std::filesystem::path directory_;
  int lock_ = -1;
  Place place_;
};

}  // namespace oncelog::sinks
