#include "log/memory_log.h"

#include <map>
#include <mutex>

#include "log/chain.h"
#include "log/feed_cursor.h"

namespace oncelog::log {
namespace {

// Visitors run without the lock, so each read takes it once for every item.
class MemoryLog final : public Log {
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
    const std::vector<Event>& events = RunNamed(run).events;
    const Seq before = std::min<Seq>(range.before, events.size() + 1);
    for (Seq offset = 1; range.after + offset < before; ++offset) {
      const Event event = events[(range.descending ? before - offset : range.after + offset) - 1];
      if (!range.type.empty() && event.type() != range.type) continue;
      lock.unlock();
      if (!visit(event)) break;
      lock.lock();
    }
    return {};
  }

  Result<std::string> Follow(std::string_view cursor, std::string_view type,
                             const FeedVisitor& visit) const override {
    std::unique_lock lock(mutex_);
    const Position last = feed_.size();
    Result<Position> position = lineage_.Parse(cursor, last);
    if (!position) return Fail(position);
    while (*position < last) {
      const Event event = feed_[(*position)++];
      if (!type.empty() && event.type() != type) continue;
      lock.unlock();
      if (!visit(event, lineage_.Cursor(*position))) break;
      lock.lock();
    }
    return lineage_.Cursor(*position);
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

  Result<void> Health() const override { return {}; }

 private:
  struct Run {
    Head head;
    std::vector<Event> events;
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
    for (const Claim& claim : batch.claims) {
      if (ValueOf(claim.entry.key) != claim.expect) return Fail(Code::kKeyTaken, "a key is taken");
    }
    for (const Extension& extension : batch.extensions) {
      Run& run = runs_[extension.run];
      run.head = HeadAfter(extension);
      for (const Event& event : extension.events) {
        run.events.push_back(event);
        run.ids.emplace(event.id(), event->seq());
        feed_.push_back(event);
      }
    }
    for (const Claim& claim : batch.claims) Put(claim.entry);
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
