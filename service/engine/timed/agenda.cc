#include "service/engine/timed/agenda.h"

#include "base/bytes.h"

namespace oncelog::service {
namespace {

constexpr const char* kPastAll = "\xFF";
// There is one for each label and prefix that a claim has asked for.
constexpr std::size_t kFloorsMax = 10'000;

std::string_view RunAfter(std::string_view key, std::size_t agenda_size) {
  return key.substr(agenda_size + 8, key.size() - agenda_size - 9);
}

}  // namespace

void Agenda::Note(const log::Entry& entry) {
  const std::string_view key = entry.key;
  const std::size_t size = key.find('\0') + 1;
  const std::lock_guard lock(mutex_);
  const std::string_view run = RunAfter(key, size);
  for (const std::size_t prefix : prefix_sizes_) {
    const auto floor = floors_.find(std::string(key.substr(0, size)).append(run.substr(0, prefix)));
    if (entry.value && floor != floors_.end() && key < floor->second) floor->second = key;
  }
  const auto hold = holds_.find(run);
  if (hold != holds_.end() && hold->second.until != kNever) holds_.erase(hold);
}

bool Agenda::MayHaveDue(const std::string& agenda, Millis now) const {
  std::string later = agenda;
  AppendNumber(later, now + 1);
  const std::lock_guard lock(mutex_);
  const auto floor = floors_.find(agenda);
  return floor == floors_.end() || floor->second < later;
}

Result<Agenda::Taken> Agenda::Take(const log::Reader& log, const std::string& agenda,
                                   const std::string& prefix, Millis now, std::size_t count,
                                   const Filter& wanted) {
  const std::lock_guard one_at_a_time(scanning_);
  std::unique_lock lock(mutex_);
  if (floors_.size() > kFloorsMax) floors_.clear();
  // What is noted during the scan lowers it from here.
  const std::string from = std::exchange(floors_[agenda + prefix], kPastAll);
  prefix_sizes_.insert(prefix.size());
  lock.unlock();

  Taken taken;
  std::string first = kPastAll;
  const auto scanned = log.Scan(agenda, from, [&](std::string_view key, std::string_view) {
    const std::string_view run = RunAfter(key, agenda.size());
    const auto at = static_cast<Millis>(LastNumber(key.substr(0, agenda.size() + 8)));
    if (at <= now && !run.starts_with(prefix)) return true;
    if (key < first) first = key;
    if (at > now) {
      taken.next_at = std::min(taken.next_at, at);
      return false;
    }
    if (!wanted(run)) return true;
    const std::lock_guard held(mutex_);
    if (Hold& hold = holds_[std::string(run)]; hold.until > now) {
      taken.next_at = std::min(taken.next_at, hold.until);
    } else {
      hold.until = kNever;
      taken.items.push_back({std::string(key), std::string(run)});
    }
    return taken.items.size() < count;
  });
  lock.lock();
  std::string& floor = floors_[agenda + prefix];
  floor = std::min(floor, scanned ? first : from);
  if (!scanned && taken.items.empty()) return Fail(scanned);
  return taken;
}

void Agenda::Return(const std::string& run) {
  const std::lock_guard lock(mutex_);
  holds_.erase(run);
}

void Agenda::PutOff(const std::string& run, Millis now) {
  const std::lock_guard lock(mutex_);
  Hold& hold = holds_[run];
  hold.rest_ms = std::clamp<Millis>(2 * hold.rest_ms, 250, 30'000);
  hold.until = now + hold.rest_ms;
}

void Agenda::ForgetFloors(std::string_view run) {
  const std::lock_guard lock(mutex_);
  for (auto& [name, floor] : floors_) {
    if (run.empty() || run.starts_with(std::string_view(name).substr(name.find('\0') + 1)))
      floor.clear();
  }
}

void Agenda::Wake() {
  const std::lock_guard lock(mutex_);
  std::erase_if(holds_, [](const auto& hold) { return hold.second.until != kNever; });
}

}  // namespace oncelog::service
