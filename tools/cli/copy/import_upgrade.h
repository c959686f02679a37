#pragma once

#include <deque>
#include <set>

#include "base/hash.h"
#include "base/json.h"
#include "tools/client/api.h"

// An earlier edition of the importer made other events of the same records. Such a run cannot be
// added to. It can be replaced, if its file still has all that it was made from.
namespace oncelog::cli {

// Compares such a run with a file, by the hashes in its events' places.
class OutdatedRun {
 public:
  static bool HasPlace(std::string_view place);
  static Result<OutdatedRun> Load(client::Api& api, const std::string& run);

  // Takes the next record that belongs in the run.
  void Compare(const Hash& digest, json::Value record);
  // That record says something.
  void NoteEvent() { has_more_ |= !matched_; }

  bool file_has_all() const { return places_.empty(); }
  // Whether the file goes on after the last record that the two share.
  bool file_has_more() const { return has_more_; }
  // Whether the run has events that no import wrote.
  bool touched() const { return touched_; }

 private:
  bool LeftNoEvent(json::Value record);

  std::deque<std::pair<std::uint64_t, std::uint64_t>> places_;  // Those not yet found.
  std::uint64_t count_ = 0;
  Hash chain_{};
  std::string total_usage_;
  bool matched_ = false;
  bool has_more_ = false;
  bool touched_ = false;
};

// Erases outdated runs, so that their files can be imported anew under the same ids.
class Upgrade {
 public:
  static Result<Upgrade> Begin(client::Api& api);

  bool IsForked(const std::string& run) const { return forked_.contains(run); }
  Result<void> Erase(client::Api& api, const std::string& run);
  // Whether an upgrade erased it, perhaps one that was then killed. Any other erased run stays so.
  bool HasErased(const std::string& run) const { return erased_.contains(run); }

 private:
  std::set<std::string> forked_;
  std::set<std::string> erased_;
};

}  // namespace oncelog::cli
