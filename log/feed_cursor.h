#pragma once

#include <map>
#include <mutex>
#include <unordered_set>

#include "log/log.h"

namespace oncelog::log {

// Which history a store holds, and so which cursors it honours. A store that is known to have gone
// back in time takes a new id, since its positions will be given out again.
struct Lineage {
  static std::string NewId();

  std::string id = NewId();
  std::map<std::string, Position, std::less<>> earlier = {};  // How far each still holds.
  // The cursors up to here carry no hash, as they did when they were first given out. A store that
  // does not say gets its last position, as it is opened.
  std::optional<Position> plain = 0;

  // The lineage of a store that has kept only the first `kept` events of this one.
  Lineage GoneBackTo(Position kept) const;
  // Whether that id is of this store, in a history that it knows or in one that it does not.
  bool IsRelated(std::string_view other) const;

  // As a store keeps it. Text that is none gives an empty id.
  std::string ToText() const;
  static Lineage FromText(const std::string& text);
};

// The feed's cursors, alike on all stores. A cursor is the lineage's id, a position, and the
// start of the hash of the event there. By that hash a store refuses a cursor from a part that it
// has lost, even if it does not know that it went back in time.
class FeedLog : public Log {
 public:
  Result<std::string> FollowOnly(std::string_view cursor, const Selection& only,
                                 const FeedVisitor& visit) const final;
  std::string CursorAt(Position position) const final;
  Result<std::uint64_t> CountAfter(std::string_view cursor) const final;

 protected:
  // No reader can have seen a position past this one.
  virtual Result<Position> LastPosition() const = 0;
  // Visits those events from past `after` to at least `last`. Returns the
  // position that it has come to.
  using PlacedVisitor = std::function<bool(const Event&, Position)>;
  virtual Result<Position> ReadFeed(Position after, Position last, const Selection& only,
                                    const PlacedVisitor& visit) const = 0;

 private:
  Result<Position> Parse(const Lineage& lineage, std::string_view cursor, Position last) const;
  Result<std::string> LookUp(const Lineage& lineage, Position position) const;
  Result<std::string> HashAt(Position position) const;
  Failure Lost(const Lineage& lineage, std::string_view cursor, Position left) const;
  bool IsKnown(std::string_view cursor) const;
  std::string Known(std::string cursor) const;
  Position PastGap(const std::string& gap, Position position) const;
  void NoteGap(const std::string& gap, Position after, Position last) const;

  // Cursors that were lately found good, so that a reader's next request loads no event for that.
  mutable std::mutex known_mutex_;
  mutable std::unordered_set<std::string> known_;
  // For each lineage and selection, the longest part that is known to have none of its events.
  mutable std::map<std::string, std::pair<Position, Position>> gaps_;
};

// Of a cursor that a store has given out.
Position PositionIn(std::string_view cursor);

}  // namespace oncelog::log
