#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/hash.h"
#include "base/random.h"
#include "base/result.h"
#include "base/text.h"

// The feed's cursor in a store whose positions are dense: the store's id, and how many events lie
// before the cursor. The id keeps one store's cursor from being taken for another's.
namespace oncelog::log {

using Position = std::uint64_t;

inline std::string NewStoreId() { return Hex(Random()).substr(0, 16); }

inline std::string FormatCursor(std::string_view store_id, Position position) {
  return fmt::format("{}-{}", store_id, position);
}

inline Result<Position> ParseCursor(std::string_view cursor, std::string_view store_id,
                                    Position last) {
  if (cursor.empty()) return Position{0};
  const std::size_t dash = cursor.find('-');
  const auto position = ParseCount(cursor.substr(dash + 1));
  if (cursor.substr(0, dash) != store_id || !position || *position > last) {
    return Fail(Code::kInvalid, "cursor '{}' is not from this store; leave it out to start over",
                Printable(cursor, 60));
  }
  return *position;
}

}  // namespace oncelog::log
