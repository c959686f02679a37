#include "log/feed_cursor.h"

#include <boost/algorithm/string/split.hpp>
#include <sstream>

#include "base/bytes.h"
#include "base/random.h"
#include "base/text.h"

namespace oncelog::log {
namespace {

// All the ids of one store begin with the same digits.
constexpr std::size_t kFamilyDigits = 16;
constexpr std::size_t kCursorHashDigits = 12;
constexpr std::size_t kKnownCursorsMax = 8192;
// In place of the hash, for a position that the store itself has kept.
constexpr std::string_view kAnyHash = "any";

struct CursorParts {
  std::string id;
  Position position = 0;
  std::string hash;  // Empty in a plain cursor.
};

std::optional<CursorParts> SplitCursor(std::string_view cursor) {
  std::vector<std::string> parts;
  boost::split(parts, cursor, [](char letter) { return letter == '-'; });
  const bool hashed =
      parts.size() == 3 && (parts[2].size() == kCursorHashDigits || parts[2] == kAnyHash);
  const auto position = hashed || parts.size() == 2 ? ParseCount(parts[1]) : std::nullopt;
  if (!position) return std::nullopt;
  return CursorParts{parts[0], *position, hashed ? parts[2] : ""};
}

std::string JoinCursor(const Lineage& lineage, Position position, std::string_view hash) {
  if (position <= lineage.plain.value_or(0)) return fmt::format("{}-{}", lineage.id, position);
  return fmt::format("{}-{}-{}", lineage.id, position, hash);
}

std::string CursorHash(const Event& event) {
  return Hex(event.hash()).substr(0, kCursorHashDigits);
}

}  // namespace

std::string Lineage::NewId() { return Hex(Random()).substr(0, kFamilyDigits); }

Lineage Lineage::GoneBackTo(Position kept) const {
  Lineage next{.id = id.substr(0, kFamilyDigits) + NewId().substr(0, 8),
               .earlier = earlier,
               .plain = std::min(plain.value_or(kept), kept)};
  next.earlier[id] = kept;
  for (auto& [name, limit] : next.earlier) limit = std::min(limit, kept);
  return next;
}

bool Lineage::IsRelated(std::string_view other) const {
  return other.starts_with(id.substr(0, kFamilyDigits)) || earlier.contains(other);
}

std::string Lineage::ToText() const {
  std::string text = id;
  for (const auto& [name, limit] : earlier) text += fmt::format(" {} {}", name, limit);
  if (plain) text += fmt::format(" plain {}", *plain);
  return text;
}

Lineage Lineage::FromText(const std::string& text) {
  std::istringstream words(text);
  Lineage lineage{.id = "", .plain = std::nullopt};
  words >> lineage.id;
  for (std::string name; words >> name;)
    words >> (name == "plain" ? lineage.plain.emplace() : lineage.earlier[name]);
  return lineage;
}

Result<std::string> FeedLog::FollowOnly(std::string_view cursor, const Selection& only,
                                        const FeedVisitor& visit) const {
  const Lineage ours = lineage();
  const Result<Position> last = LastPosition();
  const Result<Position> after = last ? Parse(ours, cursor, *last) : last;
  if (!after) return Fail(after);
  std::string latest(cursor);
  const std::string gap = only.prefix.empty() ? "" : Key('g', ours.id, only.type, only.prefix);
  std::optional<Position> first;
  const Result<Position> reached = ReadFeed(std::min(PastGap(gap, *after), *last), *last, only,
                                            [&](const Event& event, Position position) {
                                              if (!first) first = position;
                                              latest =
                                                  JoinCursor(ours, position, CursorHash(event));
                                              return visit(event, latest);
                                            });
  if (!reached) return Fail(reached);
  if (!gap.empty()) NoteGap(gap, *after, first ? *first - 1 : *reached);
  const bool at_hand = latest.starts_with(ours.id + '-') && PositionIn(latest) == *reached;
  return at_hand ? Known(std::move(latest)) : LookUp(ours, *reached);
}

std::string FeedLog::CursorAt(Position position) const {
  return JoinCursor(lineage(), position, kAnyHash);
}

Result<std::uint64_t> FeedLog::CountAfter(std::string_view cursor) const {
  const Result<Position> last = LastPosition();
  const Result<Position> position = last ? Parse(lineage(), cursor, *last) : last;
  return position ? Result<std::uint64_t>(*last - *position) : position;
}

Result<Position> FeedLog::Parse(const Lineage& lineage, std::string_view cursor,
                                Position last) const {
  if (cursor.empty()) return Position{0};
  const std::optional<CursorParts> parts = SplitCursor(cursor);
  if (!parts || !lineage.IsRelated(parts->id)) {
    return Fail(Code::kInvalid, "cursor '{}' is not from this store; leave it out to start over",
                Printable(cursor, 60));
  }
  const auto& [id, position, hash] = *parts;
  const Position plain = lineage.plain.value_or(0);
  if (const auto past = lineage.earlier.find(id); past != lineage.earlier.end()) {
    if (position > past->second) return Lost(lineage, cursor, past->second);
  }
  // The rest is lost without the store's knowing, and so it cannot tell where that part began.
  if (position > last || (hash.empty() && position > plain)) return Lost(lineage, cursor, 0);
  if (hash.empty() || hash == kAnyHash || position == 0) return position;
  const std::string same = fmt::format("{}-{}-{}", lineage.id, position, hash);
  if (IsKnown(same)) return position;
  const Result<std::string> found = HashAt(position);
  if (!found) return Fail(found);
  if (*found != hash) return Lost(lineage, cursor, 0);
  Known(same);
  return position;
}

Result<std::string> FeedLog::LookUp(const Lineage& lineage, Position position) const {
  if (position <= lineage.plain.value_or(0)) return JoinCursor(lineage, position, "");
  Result<std::string> hash = HashAt(position);
  if (!hash) return hash;
  if (hash->empty()) return Fail(Code::kCorrupt, "the feed lacks its event {}", position);
  return Known(JoinCursor(lineage, position, *hash));
}

Result<std::string> FeedLog::HashAt(Position position) const {
  std::string hash;
  const auto read = ReadFeed(position - 1, position, {}, [&](const Event& event, Position) {
    hash = CursorHash(event);
    return false;
  });
  return read ? Result<std::string>(hash) : Fail(read);
}

Failure FeedLog::Lost(const Lineage& lineage, std::string_view cursor, Position left) const {
  const Result<std::string> instead = LookUp(lineage, left);
  if (!instead) return Fail(instead);
  return Fail(Code::kCursorLost,
              "cursor '{}' lies in a part of the feed that was lost; the last that is known to be "
              "left of that history is '{}'",
              Printable(cursor, 80), *instead);
}

bool FeedLog::IsKnown(std::string_view cursor) const {
  const std::lock_guard lock(known_mutex_);
  return known_.contains(std::string(cursor));
}

std::string FeedLog::Known(std::string cursor) const {
  const std::lock_guard lock(known_mutex_);
  if (known_.size() == kKnownCursorsMax) known_.clear();
  known_.insert(cursor);
  return cursor;
}

Position FeedLog::PastGap(const std::string& gap, Position position) const {
  const std::lock_guard lock(known_mutex_);
  const auto known = gaps_.find(gap);
  return known != gaps_.end() && known->second.first <= position
             ? std::max(position, known->second.second)
             : position;
}

void FeedLog::NoteGap(const std::string& gap, Position after, Position last) const {
  const std::lock_guard lock(known_mutex_);
  if (gaps_.size() == kKnownCursorsMax) gaps_.clear();
  auto& [from, to] = gaps_[gap];
  if (from <= after && after <= to) after = from;
  if (last - after > to - from) std::tie(from, to) = std::pair(after, last);
}

Position PositionIn(std::string_view cursor) {
  const std::string_view rest = cursor.substr(cursor.find('-') + 1);
  return ParseCount(rest.substr(0, rest.find('-'))).value_or(0);
}

}  // namespace oncelog::log
