#include "log/rocks_log.h"

#include "log/rocks_layout.h"
#include "log/rocks_open.h"
#include "log/rocks_writer.h"

namespace oncelog::log {
namespace rocks {
namespace {

class RocksLog final : public Log {
 public:
  RocksLog(Store store, Observer observer)
      : db_(std::move(store.db)),
        id_(std::move(store.id)),
        writer_(*db_, store.last, std::move(observer)) {}

  void Append(std::shared_ptr<const Batch> batch, Done done) override {
    writer_.Append(std::move(batch), std::move(done));
  }

  Result<std::optional<Event>> Get(std::string_view run, Seq seq) const override {
    return GetEvent(*db_, run, seq);
  }

  Result<std::optional<Seq>> Find(std::string_view run, std::string_view id) const override {
    const auto seq = GetValue(*db_, Key(kIds, run, id));
    if (!seq) return Fail(seq);
    if (!*seq) return std::nullopt;
    if ((*seq)->size() != 8) return Fail(Code::kCorrupt, "an id of run '{}' is damaged", run);
    return LastNumber(**seq);
  }

  Result<void> Read(std::string_view run, const Range& range,
                    const std::function<bool(const Event&)>& visit) const override {
    if (range.before <= range.after) return {};
    const bool typed = !range.type.empty();
    const auto key = [&](Seq seq) {
      return typed ? Key(kTypes, run, range.type, seq) : Key(kEvents, run, seq);
    };
    // Seqs are dense, so a lost event shows as a gap rather than as a shorter history.
    std::optional<Seq> expected;
    if (!range.descending) expected = range.after + 1;
    return Walk(key(range.after + 1), key(range.before), range.descending,
                [&](std::string_view found, std::string_view value) -> Result<bool> {
                  const Seq seq = LastNumber(found);
                  if (!typed && expected && seq != *expected) return Missing(run, *expected);
                  expected = range.descending ? seq - 1 : seq + 1;
                  const auto event =
                      typed ? Need(run, seq) : LoadEvent(std::string(value), run, seq);
                  if (!event) return Fail(event);
                  return visit(*event);
                });
  }

  Result<std::string> Follow(std::string_view cursor, std::string_view type,
                             const FeedVisitor& visit) const override {
    Result<Position> position = ParseCursor(cursor, id_, writer_.last());
    if (!position) return Fail(position);
    const auto read_chunk = [&](std::string_view key, std::string_view chunk) -> Result<bool> {
      const auto items = ParseFeedChunk(chunk);
      if (!items) return Fail(items);
      const Position before = LastNumber(key) - items->size();
      if (before > *position) {
        return Fail(Code::kCorrupt, "the feed has a gap after position {}", *position);
      }
      for (const FeedItem& item : std::span(*items).subspan(*position - before)) {
        ++*position;
        if (!type.empty() && item.type != type) continue;
        const Result<Event> event = Need(item.run, item.seq);
        if (!event) return Fail(event);
        if (!visit(*event, FormatCursor(id_, *position))) return false;
      }
      return true;
    };
    const auto walked =
        Walk(Key(kFeed, *position + 1), Key(kFeed, ~Position{0}), false, read_chunk);
    if (!walked) return Fail(walked);
    return FormatCursor(id_, *position);
  }

  Result<std::optional<std::string>> GetEntry(std::string_view key) const override {
    return GetValue(*db_, EntryKey(key));
  }

  Result<void> Scan(std::string_view prefix, std::string_view from,
                    const EntryVisitor& visit) const override {
    std::string end = EntryKey(prefix);
    end.erase(end.find_last_not_of('\xFF') + 1);
    ++end.back();
    return Walk(EntryKey(std::max(prefix, from)), end, false,
                [&](std::string_view key, std::string_view value) -> Result<bool> {
                  return visit(key.substr(1), value);
                });
  }

 private:
  using Walker = std::function<Result<bool>(std::string_view key, std::string_view value)>;

  static Failure Missing(std::string_view run, Seq seq) {
    return Fail(Code::kCorrupt, "event {} of run '{}' is missing", seq, run);
  }

  Result<Event> Need(std::string_view run, Seq seq) const {
    auto event = GetEvent(*db_, run, seq);
    if (!event) return Fail(event);
    if (!*event) return Missing(run, seq);
    return std::move(**event);
  }

  // The keys from `begin` up to, but not including, `end`.
  Result<void> Walk(const std::string& begin, const std::string& end, bool backwards,
                    const Walker& visit) const {
    if (begin >= end) return {};
    const rocksdb::Slice lower(begin);
    const rocksdb::Slice upper(end);
    rocksdb::ReadOptions options = Reading();
    options.iterate_lower_bound = &lower;
    options.iterate_upper_bound = &upper;
    const std::unique_ptr<rocksdb::Iterator> keys(db_->NewIterator(options));
    for (backwards ? keys->SeekToLast() : keys->SeekToFirst(); keys->Valid();
         backwards ? keys->Prev() : keys->Next()) {
      const Result<bool> more = visit(keys->key().ToStringView(), keys->value().ToStringView());
      if (!more) return Fail(more);
      if (!*more) return {};
    }
    if (!keys->status().ok()) return ToFailure(keys->status(), "reading the store");
    return {};
  }

  const std::unique_ptr<rocksdb::DB> db_;
  const std::string id_;
  Writer writer_;
};

}  // namespace
}  // namespace rocks

Result<std::unique_ptr<Log>> OpenRocksLog(RocksOptions options) {
  Result<rocks::Store> store = rocks::OpenStore(options);
  if (!store) {
    return Fail(fmt::format("cannot open the store in {}", options.directory.native()), store);
  }
  return std::make_unique<rocks::RocksLog>(std::move(*store), std::move(options.observer));
}

}  // namespace oncelog::log
