#include "log/memory_log.h"

#include <map>
#include <mutex>

#include "log/chain.h"
#include "log/feed_cursor.h"

namespace oncelog::log {
namespace {

// Visitors run without the lock, so each read takes it once for every item.
class MemoryLog final : public FeedLog {
 public:
  explicit MemoryLog(Observer observer) : observer_(std::move(observer)) {}

  void Append(std::shared_ptr<const Batch> batch, Done done) override {
    const std::lock_guard in_order(append_mutex_);
    const Result<void> written = Write(*batch);
    if (written) Announce(*batch);
    done(written);
  }

  Result<std::optional<Event>> Get(std::string_view run, Seq seq) const override {
    const std::lock_guard lock(mutex_);
    const std::vector<Event>& events = RunNamed(run).events;
    if (seq == 0 || seq > events.size()) return std::nullopt;
    return events[seq - 1];
  }

  Result<std::optional<Seq>> Find(std::string_view run, std::string_view id) const override {
    const std::lock_guard lock(mutex_);
    const auto& ids = RunNamed(run).ids;
    const auto found = ids.find(id);
    if (found == ids.end()) return std::nullopt;
    return found->second;
  }

  Result<void> Read(std::string_view run, const Range& range,
                    const std::function<bool(const Event&)>& visit) const override {
    std::unique_lock lock(mutex_);
    const Seq before = std::min<Seq>(range.before, RunNamed(run).events.size() + 1);
    for (Seq offset = 1; range.after + offset < before; ++offset) {
      const std::vector<Event>& events = RunNamed(run).events;
      if (events.size() + 1 < before) break;  // It was erased meanwhile.
      const Event event = events[(range.descending ? before - offset : range.after + offset) - 1];
      if (!range.type.empty() && event.type() != range.type) continue;
      lock.unlock();
      if (!visit(event)) break;
      lock.lock();
    }
    return {};
  }

  Result<Position> LastPosition() const override {
    const std::lock_guard lock(mutex_);
    return feed_.size();
  }

  Result<Position> ReadFeed(Position position, Position last, const Selection& only,
                            const PlacedVisitor& visit) const override {
    std::unique_lock lock(mutex_);
    while (position < last) {
      const Event event = feed_[position++];
      if (!only.Has(event.run(), event.type())) continue;
      lock.unlock();
      if (!visit(event, position)) break;
      lock.lock();
    }
    return position;
  }

  Result<std::optional<std::string>> GetEntry(std::string_view key) const override {
    const std::lock_guard lock(mutex_);
    return ValueOf(key);
  }

  Result<void> Scan(std::string_view prefix, std::string_view from,
                    const EntryVisitor& visit) const override {
    std::unique_lock lock(mutex_);
    auto next = entries_.lower_bound(std::max(prefix, from));
    while (next != entries_.end() && next->first.starts_with(prefix)) {
      const auto [key, value] = *next;
      lock.unlock();
      if (!visit(key, value)) break;
      lock.lock();
      next = entries_.upper_bound(key);
    }
    return {};
  }

  Result<Position> PositionOf(const Event& event) const override {
    const std::lock_guard lock(mutex_);
    const std::vector<Position>& positions = RunNamed(event.run()).positions;
    if (event->seq() > positions.size()) return Fail(Code::kErased, "the run was erased");
    return positions[event->seq() - 1];
  }

  Lineage lineage() const override { return lineage_; }

  Result<void> Health() const override { return {}; }

  Result<void> Erase(const std::string& run,
                     const std::vector<std::string>& entry_prefixes) override {
    const std::lock_guard lock(mutex_);
    const std::vector<Position>& positions = RunNamed(run).positions;
    for (std::size_t i = 0; i + 1 < positions.size(); ++i) {
      feed_[positions[i] - 1] = Stripped(feed_[positions[i] - 1]);
    }
    runs_.erase(run);
    for (const std::string& prefix : entry_prefixes) {
      auto next = entries_.lower_bound(prefix);
      while (next != entries_.end() && next->first.starts_with(prefix)) next = entries_.erase(next);
    }
    return {};
  }

  Result<void> Scrub(const std::vector<std::string>& /*runs*/,
                     const std::vector<std::string>& /*entry_prefixes*/) override {
    return {};  // It has no files.
  }

  Result<BackupInfo> Backup(const std::filesystem::path& /*directory*/,
                            std::uint32_t /*keep*/) override {
    return Fail(Code::kInvalid, "a store in memory has no files to back up; export its runs");
  }

 private:
  struct Run {
    Head head;
    std::vector<Event> events;
    std::vector<Position> positions;
    std::map<std::string_view, Seq> ids;
  };

  const Run& RunNamed(std::string_view run) const {
    static const Run kNone;
    const auto found = runs_.find(run);
    return found != runs_.end() ? found->second : kNone;
  }

  std::optional<std::string> ValueOf(std::string_view key) const {
    const auto found = entries_.find(key);
    return found != entries_.end() ? std::optional(found->second) : std::nullopt;
  }

  void Put(const Entry& entry) {
    if (entry.value) {
      entries_[entry.key] = *entry.value;
    } else {
      entries_.erase(entry.key);
    }
  }

  Result<void> Write(const Batch& batch) {
    const std::lock_guard lock(mutex_);
    for (const Extension& extension : batch.extensions) {
      if (RunNamed(extension.run).head != extension.expect) {
        return Fail(Code::kHeadMoved, "run '{}' has changed", extension.run);
      }
    }
    for (const Swap& swap : batch.swaps) {
      if (ValueOf(swap.entry.key) != swap.expect) return Fail(Code::kKeyTaken, "a key is taken");
    }
    for (const Extension& extension : batch.extensions) {
      Run& run = runs_[extension.run];
      run.head = HeadAfter(extension);
      for (const Event& event : extension.events) {
        run.events.push_back(event);
        run.ids.emplace(event.id(), event->seq());
        feed_.push_back(event);
        run.positions.push_back(feed_.size());
      }
    }
    for (const Event& event : batch.replacements) {
      Run& run = runs_[std::string(event.run())];
      run.ids.erase(event.id());  // It points into the old event.
      run.ids.emplace(event.id(), event->seq());
      feed_[run.positions[event->seq() - 1] - 1] = run.events[event->seq() - 1] = event;
    }
    for (const Swap& swap : batch.swaps) Put(swap.entry);
    for (const Entry& entry : batch.entries) Put(entry);
    return {};
  }

  void Announce(const Batch& batch) const {
    std::size_t events = 0;
    for (const Extension& extension : batch.extensions) {
      events += extension.events.size();
      if (observer_.grew) observer_.grew(extension.run);
    }
    if (observer_.committed) observer_.committed(1, events, 0);
  }

  const Observer observer_;
  const Lineage lineage_;
  std::mutex append_mutex_;
  mutable std::mutex mutex_;
  std::map<std::string, Run, std::less<>> runs_;
  std::vector<Event> feed_;
  std::map<std::string, std::string, std::less<>> entries_;
};

}  // namespace

std::unique_ptr<Log> NewMemoryLog(Observer observer) {
  return std::make_unique<MemoryLog>(std::move(observer));
}

}  // namespace oncelog::log
