#include "tests/simulation/node.h"

#include <algorithm>

namespace oncelog::test {

bool Node::Holds(std::string_view bytes) const {
  return bytes_.find(bytes) != std::string::npos ||
         std::ranges::any_of(entries(),
                             [&](const auto& entry) { return entry.second->Holds(bytes); });
}

void Node::Write(std::size_t offset, std::string_view bytes) {
  bytes_.resize(std::max(bytes_.size(), offset + bytes.size()));
  bytes_.replace(offset, bytes.size(), bytes);
  if (offset >= synced_.size()) return;
  // Sectors reach the disk in any order.
  constexpr std::size_t kSector = 512;
  for (bytes = bytes.substr(0, synced_.size() - offset); !bytes.empty();) {
    const std::string_view piece = bytes.substr(0, kSector - offset % kSector);
    overwrites_.push_back({offset, std::string(piece)});
    offset += piece.size();
    bytes.remove_prefix(piece.size());
  }
}

void Node::Truncate(std::size_t size) {
  bytes_.resize(size);
  synced_.resize(std::min(synced_.size(), size));
  std::erase_if(overwrites_, [&](const Overwrite& overwrite) {
    return overwrite.offset + overwrite.bytes.size() > size;
  });
}

void Node::Sync() {
  synced_ = bytes_;
  overwrites_.clear();
  entries_.erase(entries_.begin(), entries_.end() - 1);
}

void Node::LosePower(const std::function<std::size_t(std::size_t)>& surviving) {
  for (const auto& [offset, bytes] : overwrites_) {
    const std::size_t kept = surviving(bytes.size());
    synced_.replace(offset, kept, bytes, 0, kept);
  }
  bytes_ = synced_ + bytes_.substr(synced_.size(), surviving(bytes_.size() - synced_.size()));
  entries_.resize(1 + surviving(entries_.size() - 1));
  Sync();
  for (const auto& entry : entries()) entry.second->LosePower(surviving);
}

}  // namespace oncelog::test
