#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "base/bytes.h"
#include "base/hash.h"

namespace oncelog::history {

// How many records a reader can look back at, so that memory does not follow a file's size.
inline constexpr std::size_t kLookBack = 50'000;

// A map that holds at least the latest kLookBack keys, and at most twice as many.
template <class T>
class Recent {
 public:
  // Valid until the next Put.
  const T* Find(std::string_view key) const {
    const std::uint64_t digest = Digest(key);
    for (const auto* generation : {&young_, &old_}) {
      if (const auto found = generation->find(digest); found != generation->end()) {
        return &found->second;
      }
    }
    return nullptr;
  }

  void Put(std::string_view key, T value) {
    if (young_.size() == kLookBack) old_ = std::exchange(young_, {});
    young_[Digest(key)] = std::move(value);
  }

  // Puts the key, unless it is there.
  bool IsNew(std::string_view key) {
    if (Find(key) != nullptr) return false;
    Put(key, {});
    return true;
  }

 private:
  static std::uint64_t Digest(std::string_view key) { return LastNumber(AsText(Sha256(key))); }

  std::unordered_map<std::uint64_t, T> young_;
  std::unordered_map<std::uint64_t, T> old_;
};

}  // namespace oncelog::history
