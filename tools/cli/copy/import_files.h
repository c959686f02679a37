#pragma once

#include <map>

#include "formats/history/readers.h"
#include "tools/cli/record_file.h"

// Finding the files that hold histories.
namespace oncelog::cli {

// Where the agents keep their sessions, as far as those folders exist.
std::vector<std::string> UsualFolders();

struct FolderContents {
  std::vector<std::string> files;
  // What may hold a history, in a form that cannot be read; and why.
  std::vector<std::pair<std::string, std::string_view>> unreadable;
};
Result<FolderContents> ListFolder(const std::string& folder);

// One that an agent keeps beside its sessions, and that holds no conversation of its own.
bool IsSideFile(const std::filesystem::path& path);

// Sorts so that a session comes before its forks, and so counts what they share.
void PutParentsFirst(std::vector<std::string>& files);

using Listings = std::map<history::Files::Path, std::vector<history::Files::Path>>;

class FilesOnDisk final : public history::Files {
 public:
  // `file` is the one at `path`. It and `listings` must outlive this.
  FilesOnDisk(const std::string& path, RecordFile& file, Listings& listings);

  const Path& path() const override { return path_; }
  void Peek(const Visit& visit) override;
  void Read(const Path& other, const Visit& visit) override;
  std::string Text(const Path& other) override;
  const std::vector<Path>& Below(const Path& folder) override;

  // When it was last written, as JSON, or nothing.
  std::string ModifiedAt() const;

 private:
  Path path_;
  RecordFile& file_;
  Listings& listings_;
};

}  // namespace oncelog::cli
