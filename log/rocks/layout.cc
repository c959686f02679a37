#include "log/rocks/layout.h"

namespace oncelog::log::rocks {
namespace {

Failure NotIndexed(const Event& event) {
  return Fail(Code::kCorrupt, "the index of types lacks event {} of run '{}'", event->seq(),
              event.run());
}

}  // namespace

void AppendFeedItem(std::string& chunk, const Event& event) {
  AppendKeyPart(chunk, event.run());
  AppendKeyPart(chunk, event.type());
  AppendKeyPart(chunk, event->seq());
}

Result<std::vector<FeedItem>> ParseFeedChunk(std::string_view chunk) {
  std::vector<FeedItem> items;
  while (!chunk.empty()) {
    const std::size_t run_end = chunk.find('\0');
    const std::size_t type_end = chunk.find('\0', run_end + 1);
    if (type_end == std::string_view::npos || chunk.size() < type_end + 9) {
      return Fail(Code::kCorrupt, "a chunk of the feed is cut short");
    }
    items.push_back({chunk.substr(0, run_end), chunk.substr(run_end + 1, type_end - run_end - 1),
                     LastNumber(chunk.substr(0, type_end + 9))});
    chunk.remove_prefix(type_end + 9);
  }
  return items;
}

Failure ToFailure(const rocksdb::Status& status, std::string_view doing) {
  Code code = Code::kIo;
  if (status.IsIncomplete()) code = Code::kWouldBlock;
  if (status.IsCorruption()) code = Code::kCorrupt;
  if (status.IsNoSpace()) code = Code::kDiskFull;
  return Fail(code, "{}: {}", doing, status.ToString());
}

rocksdb::ReadOptions Reading(Wait wait) {
  rocksdb::ReadOptions options;
  options.total_order_seek = true;
  if (wait == Wait::kNo) options.read_tier = rocksdb::kBlockCacheTier;
  return options;
}

Result<std::optional<std::string>> GetValue(rocksdb::DB& db, const std::string& key, Wait wait) {
  std::string value;
  static const std::array kReading = {Reading(Wait::kNo), Reading(Wait::kYes)};
  const rocksdb::Status status = db.Get(kReading[wait == Wait::kYes ? 1 : 0], key, &value);
  if (status.IsNotFound()) return std::nullopt;
  if (!status.ok()) return ToFailure(status, "reading the store");
  return value;
}

Result<std::optional<Event>> GetEvent(rocksdb::DB& db, std::string_view run, Seq seq, Wait wait) {
  auto bytes = GetValue(db, Key(kEvents, run, seq), wait);
  if (!bytes) return Fail(bytes);
  if (!*bytes) return std::nullopt;
  return LoadEvent(std::move(**bytes), run, seq);
}

Result<Event> LoadEvent(std::string bytes, std::string_view run, Seq seq) {
  Result<Event> event = Event::Load(std::move(bytes));
  if (event && event->run() == run && (*event)->seq() == seq) return event;
  return Fail(Code::kCorrupt, "event {} of run '{}' is damaged", seq, run);
}

Result<Position> GetPosition(rocksdb::DB& db, const Event& event) {
  const auto by_id = GetValue(db, Key(kIds, event.run(), event.id()));
  if (!by_id) return Fail(by_id);
  if (const std::string both = by_id->value_or(""); both.size() == 16) return LastNumber(both);
  const auto by_type = GetValue(db, Key(kTypes, event.run(), event.type(), event->seq()));
  if (!by_type) return Fail(by_type);
  if (const std::string own = by_type->value_or(""); own.size() == 8) return LastNumber(own);
  return NotIndexed(event);
}

Result<void> CheckFoundByType(rocksdb::DB& db, const Event& event) {
  const auto key = [&](Seq seq) { return Key(kTypes, event.run(), event.type(), seq); };
  bool found = false;
  auto walked = Walk(db, key(BlockStart(event->seq())), key(event->seq() + 1), false,
                     [&](std::string_view there, std::string_view value) -> Result<bool> {
                       found = value == kAndLater || LastNumber(there) == event->seq();
                       return !found;
                     });
  return !walked || found ? walked : NotIndexed(event);
}

Result<std::optional<std::string>> FeedLoader::BytesOf(const FeedItem& item) {
  constexpr std::size_t kPlacesMax = 256;
  const std::string key = Key(kEvents, item.run, item.seq);
  const auto known = places_.find(item.run);
  if (known == places_.end()) {
    if (places_.size() == kPlacesMax) places_.clear();
    places_.emplace(item.run, nullptr);
    return GetValue(db_, key);
  }
  std::unique_ptr<rocksdb::Iterator>& place = known->second;
  if (place) {
    place->Next();
  } else {
    place.reset(db_.NewIterator(Reading()));
    place->Seek(key);
  }
  const bool found = place->Valid() && place->key() == key;
  std::optional<std::string> bytes =
      found ? std::optional(place->value().ToString()) : std::nullopt;
  // A place keeps its block in memory.
  if (!bytes || bytes->size() > kLightBytesMax) places_.erase(known);
  return found ? std::move(bytes) : GetValue(db_, key);
}

Result<Event> FeedLoader::Load(const FeedItem& item, Position position) {
  // In this order, since an erasure may take the event at any moment.
  auto whole = BytesOf(item);
  if (!whole) return Fail(whole);
  auto kept = has_erased_ ? GetValue(db_, Key(kErased, position)) : std::nullopt;
  if (!kept) return Fail(kept);
  std::optional<std::string>& bytes = kept->has_value() ? *kept : *whole;
  if (!bytes) return Missing(item.run, item.seq);
  return LoadEvent(std::move(*bytes), item.run, item.seq);
}

Failure Missing(std::string_view run, Seq seq) {
  return Fail(Code::kCorrupt, "event {} of run '{}' is missing", seq, run);
}

Failure FeedGap(Position after) {
  return Fail(Code::kCorrupt, "the feed has lost what followed its event {}", after);
}

std::string_view LeadOf(std::string_view key, std::string_view tables) {
  if (key.empty() || tables.find(key.front()) == std::string_view::npos) return {};
  const std::size_t end = key.find('\0');
  return end != std::string_view::npos ? key.substr(0, end + 1) : std::string_view();
}

std::string PastPrefix(std::string prefix) {
  prefix.erase(prefix.find_last_not_of('\xFF') + 1);
  ++prefix.back();
  return prefix;
}

Result<void> Walk(rocksdb::DB& db, const std::string& begin, const std::string& end, bool backwards,
                  const Walker& visit, Wait wait) {
  if (begin >= end) return {};
  const rocksdb::Slice lower(begin);
  const rocksdb::Slice upper(end);
  rocksdb::ReadOptions options = Reading(wait);
  const std::string lead(LeadOf(begin, kFilteredTables));
  options.prefix_same_as_start = !backwards && !lead.empty() && end <= PastPrefix(lead);
  options.total_order_seek = !options.prefix_same_as_start;
  options.iterate_lower_bound = &lower;
  options.iterate_upper_bound = &upper;
  const std::unique_ptr<rocksdb::Iterator> keys(db.NewIterator(options));
  for (backwards ? keys->SeekToLast() : keys->Seek(lower); keys->Valid();
       backwards ? keys->Prev() : keys->Next()) {
    const Result<bool> more = visit(keys->key().ToStringView(), keys->value().ToStringView());
    if (!more) return Fail(more);
    if (!*more) return {};
  }
  if (!keys->status().ok()) return ToFailure(keys->status(), "reading the store");
  return {};
}

}  // namespace oncelog::log::rocks
