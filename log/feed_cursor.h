#pragma once

#include <algorithm>
#include <map>
#include <sstream>
#include <string>
#include <string_view>

#include "base/hash.h"
#include "base/random.h"
#include "base/result.h"
#include "base/text.h"
#include "log/log.h"

namespace oncelog::log {

// Which history a store holds, and so which cursors it honours. A cursor is an id and a position.
// A store that goes back in time takes a new id, since its positions will be given out again.
struct Lineage {
  std::string id = Hex(Random()).substr(0, 16);
  std::map<std::string, Position, std::less<>> earlier = {};  // How far each still holds.

  // The lineage of a store that has kept only the first `kept` events of this one.
  Lineage GoneBackTo(Position kept) const {
    Lineage next{.earlier = earlier};
    next.earlier[id] = kept;
    for (auto& [name, limit] : next.earlier) limit = std::min(limit, kept);
    return next;
  }

  // As a store keeps it. Text that is none gives an empty id.
  std::string ToText() const {
    std::string text = id;
    for (const auto& [name, limit] : earlier) text += fmt::format(" {} {}", name, limit);
    return text;
  }
  static Lineage FromText(const std::string& text) {
    std::istringstream words(text);
    Lineage lineage{.id = ""};
    words >> lineage.id;
    for (std::string name; words >> name;) words >> lineage.earlier[name];
    return lineage;
  }

  std::string Cursor(Position position) const { return fmt::format("{}-{}", id, position); }

  Result<Position> Parse(std::string_view cursor, Position last) const {
    if (cursor.empty()) return Position{0};
    const std::size_t dash = cursor.find('-');
    const auto position = ParseCount(cursor.substr(dash + 1));
    const auto past = earlier.find(cursor.substr(0, dash));
    if (position && past != earlier.end()) {
      if (*position <= past->second) return *position;
      return Fail(Code::kCursorLost,
                  "cursor '{}' lies in a part of the feed that was lost; the last "
                  "that is left of that history is '{}'",
                  cursor, Cursor(past->second));
    }
    if (position && cursor.substr(0, dash) == id && *position <= last) return *position;
    return Fail(Code::kInvalid, "cursor '{}' is not from this store; leave it out to start over",
                Printable(cursor, 60));
  }

  Result<std::uint64_t> CountAfter(std::string_view cursor, Position last) const {
    const Result<Position> position = Parse(cursor, last);
    return position ? Result<std::uint64_t>(last - *position) : position;
  }
};

// Of a cursor that a store has given out.
inline Position PositionIn(std::string_view cursor) {
  return ParseCount(cursor.substr(cursor.find('-') + 1)).value_or(0);
}

}  // namespace oncelog::log
