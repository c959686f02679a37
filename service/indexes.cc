#include "service/indexes.h"

#include "base/json_writer.h"
#include "projector/cursor.h"
#include "projector/snapshot.h"
#include "projector/views.h"
#include "recovery/watchdog.h"

namespace oncelog::service::index {
namespace {

using projector::State;

// Costs are in events replayed. This many bytes of an event, or of a state, cost about one more.
constexpr std::size_t kEventBytesPerUnit = 4 * kKiB;
constexpr std::size_t kStateBytesPerUnit = 96;
constexpr std::size_t kDebtMin = 128;

void SetLabels(std::string_view run, const State& state, const std::optional<std::string>& value,
               std::vector<log::Entry>& entries) {
  for (const auto& [name, text] : *state.labels) {
    std::string key = LabelPrefix(fmt::format("{}:{}", name, text));
    AppendKeyPart(key, run);
    entries.push_back({std::move(key), value});
  }
}

}  // namespace

std::string LabelPrefix(std::string_view label) {
  // Hashed, since a label may be long and may hold any byte.
  return Key(kByLabel).append(AsText(Sha256(label)).substr(0, 16));
}

std::vector<std::string> FindersOf(std::string_view run, json::Value summary) {
  std::vector<std::string> keys = {Key(kByStatus, summary["status"].String(), run)};
  for (const json::Object labels(summary["labels"]); const auto& [name, text] : labels.members()) {
    AppendKeyPart(keys.emplace_back(LabelPrefix(name.String() + ':' + text.String())), run);
  }
  return keys;
}

void AddChanges(std::string_view run, const State& before, const State& after,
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
  } else if (moved || relabelled) {
    json::Writer summary;
    WriteLabels(summary.BeginObject().Field("status", Status(after)), after);
    entries.push_back({Key(kRuns, run), summary.EndObject().Finish()});
  }
  if (const bool watch = recovery::NeedsWatching(after); watch != recovery::NeedsWatching(before)) {
    entries.push_back({Key(kWatched, run), watch ? std::optional<std::string>("") : std::nullopt});
  }
}

void SnapshotSchedule::Count(const Event& event) {
  debt_ += 1 + event.bytes().size() / kEventBytesPerUnit;
  compacted_ |= event->kind() == fb::Kind::compaction;
}

void SnapshotSchedule::AddIfDue(std::string_view run, const State& state,
                                std::vector<log::Entry>& entries) {
  // A compaction shrinks the state, and the last snapshot would still load all that it dropped.
  if (!compacted_ && (debt_ < kDebtMin || debt_ < Footprint(state) / kStateBytesPerUnit)) return;
  entries.push_back({SnapshotKey(run, state.version), projector::PackState(state)});
  entries.push_back({SnapshotSeqKey(run, state.version), ""});
  *this = {};
}

std::size_t Footprint(const State& state) {
  std::size_t bytes = 2 * kKiB + state.parts.size() * 96;
  bytes += (state.policies->size() + state.contradictions->size()) * 128;
  for (const auto& [name, value] : *state.labels) bytes += 128 + name.size() + value.size();
  for (const projector::Call& call : state.calls) {
    bytes += 384 + call.attempts.size() * sizeof(projector::Attempt);
  }
  return bytes;
}

}  // namespace oncelog::service::index
