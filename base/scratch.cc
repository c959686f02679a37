#include "base/scratch.h"

#include "base/hash.h"
#include "base/random.h"

namespace oncelog {

ScratchDirectory::ScratchDirectory(const std::filesystem::path& parent)
    : path_(parent / ("oncelog-" + Hex(Random()).substr(0, 12))) {
  std::filesystem::create_directories(path_);
  std::filesystem::permissions(path_, std::filesystem::perms::owner_all);
}

ScratchDirectory::~ScratchDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace oncelog
