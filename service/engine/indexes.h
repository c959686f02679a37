#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "log/log.h"
#include "service/engine/feature.h"

// The entries that the service keeps in the log. docs/internals/storage.md has the table.
namespace oncelog::service::index {

// The last seq that came from an export. No event says that, and such events fire no trigger.
inline constexpr char kImportedTo = 'a';
// Found through kSnapshotSeqs, so that no scan ever lands on a large one and loads it.
inline constexpr char kSnapshots = 'b';
inline constexpr char kClosedCalls = 'c';
inline constexpr char kDue = 'd';  // Agendas of what the server has to do by itself.
inline constexpr char kSigningKey = 'k';
inline constexpr char kByLabel = 'l';
inline constexpr char kMerkleTree = 'm';
// A run whose erasure is on the record, but whose content may still be in the store's files.
inline constexpr char kErasing = 'p';
inline constexpr char kRuns = 'r';
inline constexpr char kSnapshotSeqs = 's';
inline constexpr char kByStatus = 'u';
inline constexpr char kBuiltBy = 'v';
// The value is empty, or the version at which an import left the run unwatched.
inline constexpr char kWatched = 'w';
// An id that an erased run had. The value is its last epoch.
inline constexpr char kErased = 'x';
inline constexpr char kConsumers = 'C';  // Swapped.
inline constexpr char kNotified = 'N';   // What each recipient of notifications has been told.
inline constexpr char kRenewed = 'R';    // On a shared store: until when a lease lasts. Swapped.
// Tells an erased run's first event from others, so that a late resend does not bring it back.
inline constexpr char kErasedFirst = 'X';
// All of those. Each feature has its own, which the engine checks against these and each other.
inline constexpr std::string_view kCoreTables = "!abcdklmprsuvwxCNRX";

// Whether Reindex can rebuild the table from the events.
inline bool IsCache(char table) {
  return table != kImportedTo && table != kSigningKey && table != kErasing && table != kConsumers &&
         table != kNotified && table != kErasedFirst && table != log::kBarKey.front();
}

inline std::string SnapshotKey(std::string_view run, Seq seq) { return Key(kSnapshots, run, seq); }
// Both sort newest first, so a scan from a seq's key finds what held at that seq.
inline std::string SnapshotSeqKey(std::string_view run, Seq seq) {
  return Key(kSnapshotSeqs, run, ~seq);
}
inline std::string ClosedCallKey(std::string_view run, Step step, Seq seq) {
  return Key(kClosedCalls, run, step, ~seq);
}

// What comes before the run in the keys of runs that have the label "name:value".
std::string LabelPrefix(std::string_view label);
std::string LabelKey(std::string_view label, std::string_view run);

// It keeps 16 bits of the data's hash: enough to know a resend, and too few to prove a guess.
std::string ErasedFirstKey(std::string_view run, std::string_view id, json::Value data);

// An agenda's keys are its name, a time and a run.
inline std::string AgendaKey(std::string agenda, Millis at, std::string_view run) {
  AppendKeyPart(agenda, at);
  AppendKeyPart(agenda, run);
  return agenda;
}

// The run in a key that ends with one, given what comes before it.
inline std::string_view RunOf(std::string_view key, std::string_view prefix) {
  return key.substr(prefix.size(), key.size() - prefix.size() - 1);
}

// The keys that find a run by its status and labels, given its entry in kRuns.
std::vector<std::string> FindersOf(std::string_view run, json::Value summary);

// Adds the entries that change when a run goes from one state to another: most often none.
void AddChanges(Features features, std::string_view run, const State& before, const State& after,
                std::vector<log::Entry>& entries);

using Entries = std::map<std::string, std::string>;
void AddDifference(const Entries& before, const Entries& after, std::vector<log::Entry>& entries);
// Feature::changes, for a feature whose entries `list` gives for any one state. A run that it
// `concerns` in neither state has none, and costs it no work.
template <Entries (*list)(std::string_view run, const State&), bool (*concerns)(const State&)>
void Changes(std::string_view run, const State& before, const State& after,
             std::vector<log::Entry>& entries) {
  if (concerns(before) || concerns(after))
    AddDifference(list(run, before), list(run, after), entries);
}

void AddSnapshot(std::string_view run, const projector::State& state,
                 std::vector<log::Entry>& entries);

// Decides when a snapshot is worth its cost: once replaying what came since the last one would
// take as long. So snapshots add a constant to each append, and a load reads only the live part.
class SnapshotSchedule {
 public:
  SnapshotSchedule() = default;
  // For a load that begins at that state.
  explicit SnapshotSchedule(const projector::State& last);

  void Count(const Event& event);
  // Adds a snapshot if one is due.
  void AddIfDue(std::string_view run, const projector::State& state,
                std::vector<log::Entry>& entries);

 private:
  std::size_t debt_ = 0;
  std::size_t last_cost_ = 0;  // Of loading the last snapshot.
  bool compacted_ = false;
};

// About how many bytes of memory the state takes.
std::size_t Footprint(const projector::State& state);

}  // namespace oncelog::service::index
