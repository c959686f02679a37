#pragma once

#include "secrets/finders.h"
#include "service/engine/exchange.h"

// One run's part in a redaction.
namespace oncelog::service {

struct Redaction {
  std::string match;
  std::vector<std::string> runs;
  std::string reason;
  bool dry_run = false;
};

// What a redaction has come to. Each list has only its first page.
struct Tally {
  struct Place {
    std::string run;
    Seq seq = 0;
    std::string why = {};  // The text is left there.
  };
  std::vector<Place> redacted, left;
  std::size_t redacted_count = 0, left_count = 0;

  void Add(Place place);
  std::string ToJson(bool dry_run) const;
};

// Returns whether the store's files may hold earlier forms of the run's events. It blocks.
Result<bool> RedactRun(const Exchange& exchange, const Redaction& redaction, const Finder& finder,
                       const std::string& run, Tally& tally);

}  // namespace oncelog::service
