// Log::Erase on RocksDB.
#include "log/chain.h"
#include "log/rocks/layout.h"
#include "log/rocks/writer.h"

namespace oncelog::log::rocks {
namespace {

// Key by key: with a deleted range in memory, RocksDB 7.8 fails an assertion after a disk error.
constexpr std::uint32_t kKeysAtOnce = 16'384;

// Has `stage` fill batches from the keys with that prefix, until it has deleted them all.
using Stage = std::function<Result<void>(rocksdb::DB&, std::string_view key, std::string_view value,
                                         rocksdb::WriteBatch&)>;
Result<void> Consume(Store& store, Writer& writer, const std::string& run,
                     const std::string& prefix, const Stage& stage) {
  for (std::string from = prefix;;) {
    rocksdb::WriteBatch batch;
    {
      const auto held = store.Hold();
      if (!held) return Fail(held);
      auto walked = Walk(held->db, std::string(from), PastPrefix(prefix), false,
                         [&](std::string_view key, std::string_view value) -> Result<bool> {
                           from = key;
                           if (auto staged = stage(held->db, key, value, batch); !staged)
                             return Fail(staged);
                           ONCELOG_ASSERT(batch.Delete(key).ok());
                           return batch.Count() < kKeysAtOnce;
                         });
      if (!walked || batch.Count() == 0) return walked;
    }
    if (auto written = writer.WriteAndWait(std::move(batch), run); !written) return written;
  }
}

// Moves what is kept of an event to where the feed will find it.
Result<void> StageErasure(const std::string& run, rocksdb::DB& db, std::string_view key,
                          std::string_view bytes, rocksdb::WriteBatch& batch) {
  const Seq seq = LastNumber(key);
  const Result<Event> event = LoadEvent(std::string(bytes), run, seq);
  const Result<Position> position = event ? GetPosition(db, *event) : Fail(event);
  if (!position) return Fail(position);
  const auto next = GetValue(db, Key(kEvents, run, seq + 1));
  if (!next) return Fail(next);
  const Event kept = next->has_value() ? Stripped(*event) : *event;
  ONCELOG_ASSERT(batch.Put(Key(kErased, *position), kept.bytes()).ok());
  ONCELOG_ASSERT(batch.Delete(Key(kIds, run, event->id())).ok());
  ONCELOG_ASSERT(batch.Delete(Key(kTypes, run, event->type(), seq)).ok());
  return {};
}

}  // namespace

Result<void> Erase(Store& store, Writer& writer, const std::string& run,
                   const std::vector<std::string>& entry_prefixes) {
  store.has_erased = true;
  const Stage nothing_more = [](auto&&...) { return Result<void>(); };
  for (const std::string& prefix : entry_prefixes) {
    if (auto deleted = Consume(store, writer, run, EntryKey(prefix), nothing_more); !deleted)
      return deleted;
  }
  return Consume(store, writer, run, Key(kEvents, run), std::bind_front(StageErasure, run));
}

}  // namespace oncelog::log::rocks
