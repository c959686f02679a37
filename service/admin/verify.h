#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "log/log.h"
#include "service/engine/feature.h"

// Checking a store or an export against its hashes and a replay. It blocks, and changes nothing.
namespace oncelog::service {

struct Verdict {
  struct Finding {
    std::string run;  // Empty for the store as a whole.
    std::string detail;
  };
  std::uint64_t runs = 0;
  std::uint64_t events = 0;
  std::vector<Finding> findings;  // The first of each run, up to a limit.
  std::uint64_t redacted_count = 0;
  std::vector<std::pair<std::string, Seq>> redacted = {};  // The first page of those events.

  void Add(std::string_view run, std::string detail);
  void NoteRedacted(std::string_view run, Seq seq);
  std::string ToJson() const;
};

// The redacted events of one run for whose present text no later run.redacted has vouched yet.
class Unvouched {
 public:
  // Each event, in order.
  void Add(const fb::EventT& event);
  void Add(const Event& event);
  // kCorrupt if there are any.
  Result<void> Check(std::string_view run) const;

 private:
  std::map<Seq, std::optional<std::string>> digests_;  // None for one that has no mark.
};

// The chains, the feed and its tree, the snapshots and the indexes. Appends may go on meanwhile,
// but no erasure. It gives up with kOverloaded once `go_on` is false.
Result<Verdict> VerifyStore(const log::Log& log, Features features,
                            const std::function<bool()>& go_on);
Result<Verdict> VerifyRun(const log::Log& log, Features features, const std::string& run);

// Follows the chains of an export, line by line.
class ExportVerifier {
 public:
  void Add(const Result<std::string>& line, std::uint64_t number);
  // The head of a run's lines so far.
  log::Head HeadOf(const std::string& run) { return chains_[run].head; }

  // Also notes the runs that were cut short.
  Verdict Finish();

 private:
  struct Chain {
    log::Head head;
    Hash first_hash{};
    Step step = 0;
    Seq last_seq = 0;
    bool broken = false;
    Unvouched unvouched = {};
  };

  std::map<std::string, Chain> chains_;
  Verdict verdict_;
};

}  // namespace oncelog::service
