#include "log/rocks/log.h"

#include "log/rocks/files.h"
#include "log/rocks/layout.h"
#include "log/rocks/writer.h"

namespace oncelog::log {
namespace rocks {
namespace {

// A Reader's part of `Base`, for the log itself and for its reader that does not wait.
template <class Base, Wait wait>
class Reads : public Base {
 public:
  explicit Reads(const Store& store) : read_(store) {}

  Result<std::optional<Event>> Get(std::string_view run, Seq seq) const override {
    const auto held = read_.Hold(wait);
    return held ? GetEvent(held->db, run, seq, wait) : Fail(held);
  }

  Result<std::optional<Seq>> Find(std::string_view run, std::string_view id) const override {
    thread_local std::string key;
    AppendKeyPart(key.assign(1, kIds), run);
    AppendKeyPart(key, id);
    const auto seq = ValueOf(key);
    if (!seq) return Fail(seq);
    if (!*seq) return std::nullopt;
    if ((*seq)->size() < 8) return Fail(Code::kCorrupt, "an id of run '{}' is damaged", run);
    return LastNumber(std::string_view(**seq).substr(0, 8));
  }

  Result<void> Read(std::string_view run, const Range& range,
                    const std::function<bool(const Event&)>& visit) const override {
    if (range.before <= range.after) return {};
    if (!range.type.empty()) return ReadTyped(run, range, visit);
    // Seqs are dense, so a lost event shows as a gap rather than as a shorter history.
    std::optional<Seq> expected;
    if (!range.descending) expected = range.after + 1;
    return Walk(Key(kEvents, run, range.after + 1), Key(kEvents, run, range.before),
                range.descending,
                [&](std::string_view found, std::string_view value) -> Result<bool> {
                  const Seq seq = LastNumber(found);
                  if (expected && seq != *expected) return Missing(run, *expected);
                  expected = range.descending ? seq - 1 : seq + 1;
                  const auto event = LoadEvent(std::string(value), run, seq);
                  if (!event) return Fail(event);
                  return visit(*event);
                });
  }

  Result<std::optional<std::string>> GetEntry(std::string_view key) const override {
    return ValueOf(EntryKey(key));
  }

  Result<void> Scan(std::string_view prefix, std::string_view from,
                    const Reader::EntryVisitor& visit) const override {
    return Walk(EntryKey(std::max(prefix, from)), PastPrefix(EntryKey(prefix)), false,
                [&](std::string_view key, std::string_view value) -> Result<bool> {
                  return visit(key.substr(1), value);
                });
  }

 protected:
  Result<std::optional<std::string>> ValueOf(const std::string& key) const {
    const auto held = read_.Hold(wait);
    return held ? GetValue(held->db, key, wait) : Fail(held);
  }

  Result<void> ReadTyped(std::string_view run, Range left,
                         const std::function<bool(const Event&)>& visit) const {
    const std::string type = std::exchange(left.type, {});
    bool more = true;
    const auto take = [&](const Event& event) {
      (left.descending ? left.before : left.after) = event->seq();
      return more = event.type() != type || visit(event);
    };
    return Walk(
        Key(kTypes, run, type, BlockStart(left.after + 1)), Key(kTypes, run, type, left.before),
        left.descending, [&](std::string_view key, std::string_view value) -> Result<bool> {
          const Seq seq = LastNumber(key);
          if (value == kAndLater) {
            // One event further, so that the loss of the block's last shows as a gap.
            const Seq end = BlockStart(seq) + kBlockEvents;
            const Range rest{std::max(left.after, seq - 1), std::min(left.before, end + 1),
                             left.descending};
            const auto read = Read(
                run, rest, [&](const Event& event) { return event->seq() == end || take(event); });
            if (!read) return Fail(read);
          } else if (seq > left.after && seq < left.before) {
            const Result<Event> event = Need(run, seq);
            if (!event) return Fail(event);
            take(*event);
          }
          return more;
        });
  }

  Result<Event> Need(std::string_view run, Seq seq) const {
    auto event = Get(run, seq);
    if (!event) return Fail(event);
    if (!*event) return Missing(run, seq);
    return std::move(**event);
  }

  Result<void> Walk(const std::string& begin, const std::string& end, bool backwards,
                    const Walker& visit) const {
    const auto held = read_.Hold(wait);
    return held ? rocks::Walk(held->db, begin, end, backwards, visit, wait) : Fail(held);
  }

  const Store& read_;
};

class RocksLog final : public Reads<FeedLog, Wait::kYes> {
 public:
  RocksLog(std::unique_ptr<Store> store, Observer observer)
      : Reads(*store), store_(std::move(store)), writer_(*store_, std::move(observer)) {}

  const Reader& reader(Wait wait) const override {
    if (wait == Wait::kNo) return in_memory_;
    return *this;
  }

  void Append(std::shared_ptr<const Batch> batch, Done done) override {
    writer_.Append(std::move(batch), std::move(done));
  }

  Result<Position> LastPosition() const override { return writer_.last(); }

  Result<Position> ReadFeed(Position position, Position /*last*/, const Selection& only,
                            const PlacedVisitor& visit) const override {
    const auto held = store_->Hold();
    if (!held) return Fail(held);
    FeedLoader loader(held->db, store_->has_erased);
    const auto read_chunk = [&](std::string_view key, std::string_view chunk) -> Result<bool> {
      const auto items = ParseFeedChunk(chunk);
      if (!items) return Fail(items);
      const Position before = LastNumber(key) - items->size();
      if (before > position) return FeedGap(position);
      for (const FeedItem& item : std::span(*items).subspan(position - before)) {
        ++position;
        if (!only.Has(item.run, item.type)) continue;
        const Result<Event> event = loader.Load(item, position);
        if (!event) return Fail(event);
        if (!visit(*event, position)) return false;
      }
      return true;
    };
    const auto walked = Walk(Key(kFeed, position + 1), Key(kFeed, ~Position{0}), false, read_chunk);
    if (!walked) return Fail(walked);
    return position;
  }

  Result<Position> PositionOf(const Event& event) const override {
    const auto held = store_->Hold();
    const Result<void> found = held ? CheckFoundByType(held->db, event) : Fail(held);
    return found ? GetPosition(held->db, event) : Fail(found);
  }

  Lineage lineage() const override { return store_->lineage(); }

  Result<void> Health() const override { return writer_.Health(); }

  Result<void> Erase(const std::string& run,
                     const std::vector<std::string>& entry_prefixes) override {
    return rocks::Erase(*store_, writer_, run, entry_prefixes);
  }

  Result<void> Scrub(const std::vector<std::string>& runs,
                     const std::vector<std::string>& entry_prefixes) override {
    return rocks::Scrub(*store_, writer_, runs, entry_prefixes);
  }

  Result<BackupInfo> Backup(const std::filesystem::path& directory, std::uint32_t keep) override {
    return rocks::Backup(*store_, directory, keep);
  }

 private:
  const std::unique_ptr<Store> store_;
  const Reads<Reader, Wait::kNo> in_memory_{*store_};
  Writer writer_;
};

}  // namespace
}  // namespace rocks

bool HasStore(const std::filesystem::path& directory) {
  const auto names = rocks::NamesIn(*rocksdb::Env::Default(), directory, rocks::IsSignOfStore);
  return names && !names->empty();
}

Result<void> CompactStore(const std::filesystem::path& directory) {
  if (!HasStore(directory))
    return Fail(Code::kInvalid, "there is no store in {}", directory.native());
  const auto store = rocks::Store::Open({.directory = directory, .if_copy = IfCopy::kOpen});
  return store ? (*store)->Compact() : Fail(store);
}

Result<void> AdoptStore(const std::filesystem::path& directory) {
  if (!HasStore(directory))
    return Fail(Code::kInvalid, "there is no store in {}", directory.native());
  return StatusOf(OpenRocksLog({.directory = directory, .if_copy = IfCopy::kAdopt}));
}

Result<std::optional<Position>> RewindCopy(const std::filesystem::path& directory) {
  // Only a copy is opened for writing, since that changes a store's files.
  if (!HasStore(directory) || !rocks::Store::IsSoundCopy(directory)) return std::nullopt;
  return rocks::Store::Rewind({.directory = directory, .if_copy = IfCopy::kOpen});
}

void RetireStore(const std::filesystem::path& directory) {
  rocks::Marker::RetireAll(rocks::PrivateDisk(), directory);
}

Result<std::unique_ptr<Log>> OpenRocksLog(RocksOptions options) {
  auto store = rocks::Store::Open(options);
  if (!store) {
    const std::string& directory = options.directory.native();
    if (store.error().code == Code::kCorrupt) {
      store.error().message += fmt::format(
          ". Run `oncelog repair --data {}`, which keeps a copy and says what is gone", directory);
    }
    return Fail(fmt::format("cannot open the store in {}", directory), store);
  }
  auto log = std::make_unique<rocks::RocksLog>(std::move(*store), std::move(options.observer));
  const auto bar = options.barred_too ? std::nullopt : log->GetEntry(kBarKey);
  if (!bar) return Fail(bar);
  if (const std::optional<std::string>& why = *bar)
    return Fail(options.directory.native(), Result<void>(Barred(*why)));
  return log;
}

}  // namespace oncelog::log
