#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "base/hash.h"

// The Merkle tree of RFC 9162, section 2.1. A leaf's data is an event's hash.
namespace oncelog::merkle {

Hash LeafHash(const Hash& event_hash);
Hash NodeHash(const Hash& left, const Hash& right);

// Gives the root over `count` leaves from `first`, where `count` is a power of two, if it has it at
// hand. It must have each single leaf.
using Known = std::function<std::optional<Hash>(std::uint64_t first, std::uint64_t count)>;

Hash Root(const Known& known, std::uint64_t first, std::uint64_t count);
// `index` is below `size`.
std::vector<Hash> InclusionPath(const Known& known, std::uint64_t index, std::uint64_t size);
// `old_size` is not above `size`.
std::vector<Hash> ConsistencyPath(const Known& known, std::uint64_t old_size, std::uint64_t size);

struct TreeHead {
  std::uint64_t size = 0;
  Hash root{};
};

bool ProvesInclusion(const TreeHead& head, std::uint64_t index, const Hash& event_hash,
                     const std::vector<Hash>& path);
bool ProvesConsistency(const TreeHead& old_head, const TreeHead& head, std::vector<Hash> path);

}  // namespace oncelog::merkle
