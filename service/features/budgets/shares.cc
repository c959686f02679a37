#include "service/features/budgets/shares.h"

#include <set>
#include <unordered_set>

#include "projector/snapshot.h"

namespace oncelog::service {
namespace {

using projector::Share;
using projector::Spending;
using Shares =
    std::vector<std::pair<std::string, std::optional<Share>>>;  // By key. None: it is gone.

// Smaller families are simply read.
constexpr std::size_t kLargeFamily = 32;

std::string_view LifeIn(std::string_view key) { return key.substr(1, key.find('\0') - 1); }

// For large families: the sum of the shares that have ended, and the keys of the rest. Those are
// read anew each time, so a step that has been written is never missed. Thread-safe.
class Families {
 public:
  struct Family {
    Spending ended;
    std::unordered_set<std::string> counted;  // In that sum.
    std::set<std::string> open;
    bool whole = false;  // A scan that began after it was made has filled it.
  };

  std::shared_ptr<Family> Find(const std::string& life) {
    const std::lock_guard lock(mutex_);
    const auto found = by_life_.find(life);
    return found != by_life_.end() ? found->second : nullptr;
  }

  void Begin(const std::string& life) {
    constexpr std::size_t kFamiliesMax = 1024;
    constexpr std::size_t kCountedMax = 500'000;
    const std::lock_guard lock(mutex_);
    std::size_t counted = 0;
    for (const auto& [other, family] : by_life_) counted += family->counted.size();
    if (by_life_.size() == kFamiliesMax || counted > kCountedMax) by_life_.clear();
    by_life_.try_emplace(life, std::make_shared<Family>());
  }

  // Nothing until it is whole.
  std::optional<std::vector<std::string>> OpenIn(const Family& family) {
    const std::lock_guard lock(mutex_);
    if (!family.whole) return std::nullopt;
    return std::vector(family.open.begin(), family.open.end());
  }

  // Takes in what was read, and returns the total of all but the run's own open share.
  Spending Total(Family& family, const Shares& read, std::string_view run) {
    const std::lock_guard lock(mutex_);
    Spending total;
    for (const auto& [key, share] : read) {
      if (family.counted.contains(key)) continue;
      if (share && !share->ended) {
        family.open.insert(key);
        if (key.substr(key.find('\0') + 1) != std::string(run) + '\0') total += share->spent;
        continue;
      }
      family.open.erase(key);
      if (share) family.counted.insert(key);
      if (share) family.ended += share->spent;
    }
    family.whole = true;
    return total += family.ended;
  }

  void Note(const log::Entry& entry) {
    const std::lock_guard lock(mutex_);
    const auto found = by_life_.find(LifeIn(entry.key));
    if (found == by_life_.end()) return;
    if (!entry.value) {
      by_life_.erase(found);
    } else if (!found->second->counted.contains(entry.key)) {
      found->second->open.insert(entry.key);
    }
  }

  // Another server does not say which family a new run is of, so each looks for it.
  void NoteElsewhere(std::string_view run, std::string_view type) {
    const std::lock_guard lock(mutex_);
    if (run.empty() || type == "run.erased") by_life_.clear();
    // By its lease too: it may have been made here, by a commit that is yet to be answered.
    if (type != "run.spawned" && type != "run.forked" && type != "lease.began") return;
    std::erase_if(by_life_, [&](const auto& known) {
      Family& family = *known.second;
      for (const char table : {kShares, kForkShares})
        family.open.insert(Key(table, known.first, run));
      return family.open.size() > family.counted.size() + kPageItemsMax;
    });
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Family>, std::less<>> by_life_;
};

Failure Damaged() {
  return Fail(Code::kCorrupt, "a run's share of a budget is damaged, which --reindex mends");
}

Result<Shares> ScanShares(const log::Reader& log, std::initializer_list<char> tables,
                          const std::string& life) {
  Shares shares;
  for (const char table : tables) {
    const auto scanned =
        log.Scan(Key(table, life), "", [&](std::string_view key, std::string_view value) {
          return shares.emplace_back(key, projector::UnpackShare(value)).second.has_value();
        });
    if (!scanned) return Fail(scanned);
    if (!shares.empty() && !shares.back().second) return Damaged();
  }
  return shares;
}

Result<Shares> GetShares(const log::Reader& log, const std::vector<std::string>& keys) {
  const auto values = log.GetEntries(keys);
  if (!values) return Fail(values);
  Shares shares;
  for (const std::optional<std::string>& value : *values) {
    shares.emplace_back(keys[shares.size()], value ? projector::UnpackShare(*value) : std::nullopt);
    if (value && !shares.back().second) return Damaged();
  }
  return shares;
}

// The own share, and those of the other runs.
Descendants Summed(const Shares& shares, std::string_view own, const State& state) {
  Descendants tree{SpendingOf(state), {}};
  for (const auto& [key, share] : shares) {
    const std::string_view run = index::RunOf(key, key.substr(0, key.find('\0') + 1));
    if (run == own || !share) continue;
    tree.total += share->spent;
    if (share->child_at != 0) tree.children[share->child_at] = run;
  }
  return tree;
}

}  // namespace

void StartShares(Engine& engine) {
  auto& families = engine.parts().Make<Families>();
  engine.OnDurable([&](const Staged& staged, const State&, const State&) {
    for (const log::Entry& entry : staged.batch.entries) {
      if (entry.key.front() == kShares || entry.key.front() == kForkShares) families.Note(entry);
    }
  });
  engine.OnElsewhere(std::bind_front(&Families::NoteElsewhere, &families));
}

Result<Descendants> DescendantsOf(const History& history, const State& state) {
  const auto shares =
      state.family->has_children ? ScanShares(history.log(), {kShares}, state.life()) : Shares();
  if (!shares) return Fail(shares);
  return Summed(*shares, history.run(), state);
}

Result<Spending> AddUp(const History& history, const State& state, const std::string& life) {
  const Source& source = history.source();
  auto* families = source.around != nullptr ? source.around->parts.Find<Families>() : nullptr;
  const auto family = families != nullptr ? families->Find(life) : nullptr;
  if (!family) {
    const auto shares = ScanShares(source.log, {kShares, kForkShares}, life);
    if (!shares) return Fail(shares);
    if (families != nullptr && shares->size() >= kLargeFamily) families->Begin(life);
    return Summed(*shares, history.run(), state).total;
  }
  Peers& peers = source.around->peers;
  if (peers.freshness(source.wait) == Freshness::kHoped)
    return Fail(Code::kWouldBlock, "the store must be asked");
  if (auto heard = peers.Hear(); !heard) return Fail(heard);
  // What was heard may have been an erasure.
  if (families->Find(life) != family) return AddUp(history, state, life);
  const auto open = families->OpenIn(*family);
  const auto shares =
      open ? GetShares(source.log, *open) : ScanShares(source.log, {kShares, kForkShares}, life);
  if (!shares) return Fail(shares);
  return families->Total(*family, *shares, history.run()) += SpendingOf(state);
}

}  // namespace oncelog::service
