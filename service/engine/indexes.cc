#include "service/engine/indexes.h"

#include "base/json_writer.h"
#include "projector/cursor.h"
#include "projector/snapshot.h"
#include "projector/views.h"
#include "recovery/watchdog.h"

namespace oncelog::service::index {
namespace {

// Costs are in events replayed. This many bytes of an event, or of a state, cost about one more.
constexpr std::size_t kEventBytesPerUnit = 4 * kKiB;
constexpr std::size_t kStateBytesPerUnit = 96;
constexpr std::size_t kDebtMin = 128;

void SetLabels(std::string_view run, const State& state, const std::optional<std::string>& value,
               std::vector<log::Entry>& entries) {
  for (const auto& [name, text] : *state.labels)
    entries.push_back({LabelKey(fmt::format("{}:{}", name, text), run), value});
}

// When the first feature has something to do for the run, or 0: before, and after.
std::array<Millis, 2> DueAt(Features features, std::string_view run, const State& before,
                            const State& after) {
  std::array<Millis, 2> firsts{};
  const auto lower = [](Millis& first, Millis at) {
    if (at != 0 && (first == 0 || at < first)) first = at;
  };
  for (const Feature* feature : features) {
    if (feature->due_at == nullptr) continue;
    lower(firsts[0], feature->due_at(run, before));
    lower(firsts[1], feature->due_at(run, after));
  }
  return firsts;
}

}  // namespace

void AddDifference(const Entries& before, const Entries& after, std::vector<log::Entry>& entries) {
  for (const auto& [key, value] : before) {
    if (!after.contains(key)) entries.push_back({key, std::nullopt});
  }
  for (const auto& [key, value] : after) {
    if (const auto was = before.find(key); was == before.end() || was->second != value)
      entries.push_back({key, value});
  }
}

std::string LabelPrefix(std::string_view label) {
  // Hashed, since a label may be long and may hold any byte.
  return Key(kByLabel).append(AsText(Sha256(label)).substr(0, 16));
}

std::string LabelKey(std::string_view label, std::string_view run) {
  return LabelPrefix(label).append(run) += '\0';
}

std::string ErasedFirstKey(std::string_view run, std::string_view id, json::Value data) {
  return Key(kErasedFirst, run, id, Hex(Sha256(json::Canonical(data))).substr(0, 4));
}

std::vector<std::string> FindersOf(std::string_view run, json::Value summary) {
  std::vector<std::string> keys = {Key(kByStatus, summary["status"].String(), run)};
  for (const json::Object labels(summary["labels"]); const auto& [name, text] : labels.members()) {
    keys.push_back(LabelKey(name.String() + ':' + text.String(), run));
  }
  return keys;
}

void AddChanges(Features features, std::string_view run, const State& before, const State& after,
                std::vector<log::Entry>& entries) {
  const bool is_new = before.version == 0;
  const bool relabelled = before.labels != after.labels;
  const bool moved = is_new || after.erased || Status(before) != Status(after);
  if (relabelled) {
    SetLabels(run, before, std::nullopt, entries);
    SetLabels(run, after, "", entries);
  }
  if (moved) {
    if (!is_new) entries.push_back({Key(kByStatus, Status(before), run), std::nullopt});
    if (!after.erased) entries.push_back({Key(kByStatus, Status(after), run), ""});
  }
  if (after.erased) {
    entries.push_back({Key(kRuns, run), std::nullopt});
    entries.push_back({Key(kErased, run), std::to_string(after.epoch)});
    entries.push_back({Key(kErasing, run), ""});
  } else if (moved || relabelled || before.is_restored() != after.is_restored()) {
    json::Writer summary;
    WriteLabels(summary.BeginObject().Field("status", Status(after)), after);
    if (after.is_restored()) summary.Field("restored", true);
    entries.push_back({Key(kRuns, run), summary.EndObject().Finish()});
  }
  for (const Feature* feature : features) {
    if (feature->changes != nullptr) feature->changes(run, before, after, entries);
  }
  if (const auto [was, due] = DueAt(features, run, before, after); was != due) {
    if (was != 0) entries.push_back({AgendaKey(Key(kDue, ""), was, run), std::nullopt});
    if (due != 0) entries.push_back({AgendaKey(Key(kDue, ""), due, run), ""});
  }
  if (const bool watch = recovery::NeedsWatching(after); watch != recovery::NeedsWatching(before)) {
    entries.push_back({Key(kWatched, run), watch ? std::optional<std::string>("") : std::nullopt});
  }
}

SnapshotSchedule::SnapshotSchedule(const State& last)
    : last_cost_(Footprint(last) / kStateBytesPerUnit) {}

void SnapshotSchedule::Count(const Event& event) {
  debt_ += 1 + event.bytes().size() / kEventBytesPerUnit;
  compacted_ |= event->kind() == fb::Kind::compaction;
  if (event->kind() == fb::Kind::run_rewound) *this = {};  // It brings its own.
}

void SnapshotSchedule::AddIfDue(std::string_view run, const State& state,
                                std::vector<log::Entry>& entries) {
  const bool compacted = std::exchange(compacted_, false);
  if (!compacted && debt_ < kDebtMin) return;
  const std::size_t cost = Footprint(state) / kStateBytesPerUnit;
  // The last snapshot would still load all that a compaction has dropped. That may be little of it.
  const bool shrunk = compacted && (cost <= kDebtMin || last_cost_ + debt_ >= 2 * cost);
  if (!shrunk && debt_ < std::max(cost, kDebtMin)) return;
  AddSnapshot(run, state, entries);
  *this = SnapshotSchedule(state);
}

void AddSnapshot(std::string_view run, const State& state, std::vector<log::Entry>& entries) {
  entries.push_back({SnapshotKey(run, state.version), projector::PackState(state)});
  entries.push_back({SnapshotSeqKey(run, state.version), ""});
}

std::size_t Footprint(const State& state) {
  std::size_t bytes = 2 * kKiB + state.parts.size() * 96;
  bytes += (state.policies->size() + state.alerts->size() + state.abandoned->size() +
            state.kept->size() + state.undelivered->size() + state.facts.size() +
            state.signals->size()) *
           128;
  for (const auto& [name, value] : *state.labels) bytes += 128 + name.size() + value.size();
  for (const projector::Call& call : state.calls) {
    bytes += 768 + call.attempts.size() * sizeof(projector::Attempt);
  }
  return bytes;
}

}  // namespace oncelog::service::index
