#include "log/postgres/writer.h"

#include <list>
#include <set>

#include "base/bytes.h"
#include "log/chain.h"

namespace oncelog::log::postgres {
namespace {

// What append() does, for one run that has a head, with no swap. It costs the database half as
// much. Where append() would refuse, it returns no row.
constexpr std::string_view kExtend = R"sql(
  WITH moved AS (
    UPDATE oncelog.heads SET head = $6 WHERE run = $4 AND head = $5 AND oncelog.durable()
      AND NOT EXISTS (SELECT FROM oncelog.entries WHERE key = $2)
      AND EXISTS (SELECT FROM oncelog.store WHERE lineage = $1 AND NOT oncelog.replaced(identity))
      AND NOT EXISTS (
        SELECT FROM oncelog.events WHERE run || '\x00'::bytea || id = ANY ($7::bytea[]) AND NOT erased)
    RETURNING oncelog.draw() AS chunk),
  {}added AS (
    INSERT INTO oncelog.events (chunk, run, seq, id, type, body, place)
    SELECT chunk, $4, e.* FROM moved, unnest($8::bigint[], $9::bytea[], $10::bytea[], $11::bytea[]) WITH ORDINALITY e)
  INSERT INTO oncelog.unplaced SELECT chunk, cardinality($8), $3 FROM moved RETURNING 'chunk'::text, chunk)sql";
constexpr std::string_view kWithEntries = R"sql(
  kept AS (
    INSERT INTO oncelog.entries SELECT n.* FROM moved, unnest($12::bytea[], $13::bytea[]) n (key, value)
    WHERE value IS NOT NULL ON CONFLICT (key) DO UPDATE SET value = excluded.value),
  dropped AS (
    DELETE FROM oncelog.entries WHERE key = ANY (ARRAY(
      SELECT key FROM moved, unnest($12, $13) n (key, value) WHERE value IS NULL))),
)sql";

// Batches as one: what the first to name a run or a key expects, and what the last leaves.
class Merged {
 public:
  // Fails for a batch that cannot follow those before it.
  Result<void> Add(const Batch& batch) {
    for (const Extension& extension : batch.extensions) {
      const auto known = heads_.find(extension.run);
      if (known != heads_.end() && known->second.second != extension.expect)
        return Fail(Code::kHeadMoved, "run '{}' has changed", extension.run);
    }
    for (const Swap& swap : batch.swaps) {
      if (swapped_.contains(swap.entry.key) && entries_[swap.entry.key] != swap.expect)
        return Fail(Code::kKeyTaken, "a key is taken");
    }
    for (const Extension& extension : batch.extensions) {
      heads_.try_emplace(extension.run, extension.expect, Head()).first->second.second =
          HeadAfter(extension);
      for (const Event& event : extension.events) events_.push_back(&event);
    }
    for (const Event& event : batch.replacements) replaced_[{event.run(), event->seq()}] = &event;
    for (const Swap& swap : batch.swaps) {
      swapped_.try_emplace(swap.entry.key, swap.expect);
      entries_[swap.entry.key] = swap.entry.value;
    }
    for (const Entry& entry : batch.entries) entries_[entry.key] = entry.value;
    ++batches_;
    return {};
  }

  Result<Rows> Send(Database& database, std::uint64_t writer) const {
    const Array none = Array::OfBytes();
    Array runs = none, before = none, after = none;
    for (const auto& [run, heads] : heads_) {
      runs.Add(run);
      before.Add(HeadBytes(heads.first));
      after.Add(HeadBytes(heads.second));
    }
    const auto split = [&](const Entries& entries) {
      std::pair arrays(none, none);
      for (const auto& [key, value] : entries) {
        arrays.first.Add(key);
        arrays.second.Add(value);
      }
      return arrays;
    };
    const auto [swapped, held] = split(swapped_);
    const auto [keys, values] = split(entries_);
    Array of = none, seqs = Array::OfNumbers(), ids = none, types = none, bodies = none;
    for (const Event* event : events_) {
      of.Add(event->run());
      seqs.Add((*event)->seq());
      ids.Add(event->id());
      types.Add(event->type());
      bodies.Add(event->bytes());
    }
    const std::string lineage = database.lineage().ToText();
    const std::string_view bar = database.options().alone ? "" : kBarKey;
    if (const auto only = heads_.begin(); heads_.size() == 1 && only->second.first.version > 0 &&
                                          !events_.empty() && swapped_.empty() &&
                                          replaced_.empty()) {
      static const std::array kQueries = {fmt::format(kExtend, ""),
                                          fmt::format(kExtend, kWithEntries)};
      Array named = none;
      for (const Event* event : events_)
        named.Add((std::string(event->run()) += '\0').append(event->id()));
      const std::string from = HeadBytes(only->second.first), to = HeadBytes(only->second.second);
      Result<Rows> rows =
          entries_.empty()
              ? database.Write(kQueries[0].c_str(), {lineage, bar, writer, only->first, from, to,
                                                     named, seqs, ids, types, bodies})
              : database.Write(kQueries[1].c_str(),
                               {lineage, bar, writer, only->first, from, to, named, seqs, ids,
                                types, bodies, keys, values});
      if (!rows || rows->size() > 0) return rows;
    }
    Array replaced_runs = none, replaced_seqs = Array::OfNumbers(), replacements = none;
    for (const auto& [place, event] : replaced_) {
      replaced_runs.Add(place.first);
      replaced_seqs.Add(place.second);
      replacements.Add(event->bytes());
    }
    return database.Write(
        "SELECT * FROM oncelog.append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, "
        "$15, $16, $17, $18)",
        {lineage, bar, writer, runs, before, after, swapped, held, keys, values, of, seqs, ids,
         types, bodies, replaced_runs, replaced_seqs, replacements});
  }

  std::size_t batches() const { return batches_; }
  std::size_t events() const { return events_.size(); }

 private:
  using Entries = std::map<std::string_view, std::optional<std::string_view>>;

  std::map<std::string_view, std::pair<Head, Head>> heads_;
  Entries swapped_;
  Entries entries_;
  std::vector<const Event*> events_;
  std::map<std::pair<std::string_view, Seq>, const Event*> replaced_;
  std::size_t batches_ = 0;
};

using Item = WriteQueue::Item;

// False if the database refused some, and the rest must be sent again. Those join `refused`; any
// other refusal depends on the group's fate.
bool Commit(Database& database, std::size_t lane, WriteQueue::Group& all,
            std::set<const Item*>& refused) {
  Merged group;
  for (Item& queued : all) {
    if (!refused.contains(&queued)) queued.result = group.Add(*queued.batch);
  }
  if (group.batches() == 0) return true;
  const std::uint64_t writer = database.writer();
  const auto began = std::chrono::steady_clock::now();
  Result<Rows> rows = group.Send(database, writer);
  const std::string_view what = rows && rows->size() > 0 ? rows->Bytes(0, 0) : "";
  if (what == "chunk") {
    if (group.events() > 0) database.NoteWritten(lane, rows->Number(0, 1), writer);
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
    if (const auto& committed = database.options().observer.committed)
      committed(group.batches(), group.events(), took.count());
    return true;
  }
  if (what != "run" && what != "key") {
    if (!rows && rows.error().code == Code::kHeadMoved) return false;
    if (rows) rows = Fail(Code::kUnavailable, "the database takes no writes just now");
    for (Item& queued : all) queued.result = Fail(rows);
    return true;
  }

  std::set<std::string_view> moved, taken;
  for (int row = 0; row < rows->size(); ++row)
    (rows->Bytes(row, 0) == "run" ? moved : taken).insert(rows->Bytes(row, 1));
  // Each batch that names one, since those that build on a refused one would be refused in turn.
  for (Item& queued : all) {
    if (!queued.result) continue;
    for (const Swap& swap : queued.batch->swaps) {
      if (taken.contains(swap.entry.key)) queued.result = Fail(Code::kKeyTaken, "a key is taken");
    }
    for (const Extension& extension : queued.batch->extensions) {
      if (moved.contains(extension.run))
        queued.result = Fail(Code::kHeadMoved, "run '{}' has changed", extension.run);
    }
    if (!queued.result) refused.insert(&queued);
  }
  return false;
}

// The groups that are under way. They commit side by side unless they name the same run or key, and
// are answered in the order in which they were taken. Thread-safe.
class Turns {
  using Names = std::set<std::string_view>;

 public:
  using Turn = std::list<Names>::iterator;

  // Takes the next group. While commits are quick, one at a time makes larger groups for less work.
  std::optional<Turn> Take(WriteQueue& queue, WriteQueue::Group& group) {
    constexpr std::chrono::microseconds kQuick(700);
    const std::lock_guard one_at_a_time(taking_);
    std::unique_lock lock(mutex_);
    left_.wait_for(lock, kQuick, [this] { return under_way_.empty(); });
    lock.unlock();
    if (!queue.Take(group)) return std::nullopt;
    Names names;
    for (const Item& queued : group) {
      for (const Extension& extension : queued.batch->extensions) names.insert(extension.run);
      for (const Swap& swap : queued.batch->swaps) names.insert(swap.entry.key);
      for (const Entry& entry : queued.batch->entries) names.insert(entry.key);
    }
    lock.lock();
    return under_way_.insert(under_way_.end(), std::move(names));
  }

  // Waits for the earlier ones: all, or those that it has a name in common with.
  void AwaitEarlier(Turn turn, bool all) {
    std::unique_lock lock(mutex_);
    left_.wait(lock, [&] {
      return std::none_of(under_way_.begin(), turn, [&](const Names& earlier) {
        return all || std::ranges::any_of(*turn, [&](auto name) { return earlier.contains(name); });
      });
    });
  }

  void Leave(Turn turn) {
    const std::lock_guard lock(mutex_);
    under_way_.erase(turn);
    left_.notify_all();
  }

 private:
  std::mutex taking_;
  std::mutex mutex_;
  std::condition_variable left_;
  std::list<Names> under_way_;
};

}  // namespace

std::string HeadBytes(const Head& head) {
  std::string bytes;
  if (head.version == 0) return bytes;
  AppendNumber(bytes, head.version);
  return bytes.append(AsText(head.hash));
}

void WriteGroups(Database& database, WriteQueue& queue) {
  Turns turns;
  const auto write = [&](std::size_t lane) {
    WriteQueue::Group group;
    while (const std::optional<Turns::Turn> turn = turns.Take(queue, group)) {
      turns.AwaitEarlier(*turn, database.options().alone);
      for (std::set<const Item*> refused; !Commit(database, lane, group, refused);) {
      }
      turns.AwaitEarlier(*turn, true);
      WriteQueue::Answer(group, database.options().observer);
      turns.Leave(*turn);
      group.clear();
    }
  };
  static_assert(Database::kLanes == 2);
  const std::jthread second(write, 1);
  write(0);
}

}  // namespace oncelog::log::postgres
