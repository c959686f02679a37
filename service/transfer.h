#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json_writer.h"
#include "service/transaction.h"

// Moving runs between stores with their seqs, keys and hashes: export and import.
namespace oncelog::service {

// The members that an export adds to an event as reads give it.
void WriteExported(json::Writer& out, const Event& event);

// One run's lines of an export.
struct ImportedRun {
  std::string run;
  std::vector<projector::Draft> drafts;  // With their whole header.
  std::vector<std::string> hashes;       // As the lines state them.
};

// Also says which run the last line is of. kInvalid names the line.
Result<std::vector<ImportedRun>> ParseImport(std::string_view lines, std::string& last_run);

// Adds the events that the run lacks, under the same rules as any others, and checks every hash.
// Returns how many it added. kIdConflict if the run is there with another history.
Result<std::size_t> Import(Transaction& transaction, ImportedRun& imported);

}  // namespace oncelog::service
