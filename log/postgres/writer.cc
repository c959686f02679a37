#include "log/postgres/writer.h"

#include <set>

#include "base/bytes.h"
#include "log/chain.h"

namespace oncelog::log::postgres {
namespace {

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
    Array replaced_runs = none, replaced_seqs = Array::OfNumbers(), replacements = none;
    for (const auto& [place, event] : replaced_) {
      replaced_runs.Add(place.first);
      replaced_seqs.Add(place.second);
      replacements.Add(event->bytes());
    }
    return database.Write(
        "SELECT * FROM oncelog.append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, "
        "$15, $16, $17, $18)",
        {database.lineage().ToText(), database.options().alone ? "" : kBarKey, writer, runs, before,
         after, swapped, held, keys, values, of, seqs, ids, types, bodies, replaced_runs,
         replaced_seqs, replacements});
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
bool Commit(Database& database, WriteQueue::Group& all, std::set<const Item*>& refused) {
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
    if (group.events() > 0) database.NoteWritten(rows->Number(0, 1), writer);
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

}  // namespace

std::string HeadBytes(const Head& head) {
  std::string bytes;
  if (head.version == 0) return bytes;
  AppendNumber(bytes, head.version);
  return bytes.append(AsText(head.hash));
}

void WriteGroups(Database& database, WriteQueue& queue) {
  for (WriteQueue::Group group; queue.Take(group);) {
    for (std::set<const Item*> refused; !Commit(database, group, refused);) {
    }
    WriteQueue::Answer(group, database.options().observer);
  }
}

}  // namespace oncelog::log::postgres
