#pragma once

#include <filesystem>

#include "base/clock.h"
#include "base/result.h"
#include "log/rocks_salvage.h"

// What is done to a stopped store that has gone back in time.
namespace oncelog::service {

// The log no longer knows what was permitted, so this appends run.restored to every run that has
// not ended. Nothing else may use the log meanwhile. Returns how many runs that was.
Result<std::size_t> MarkRestored(log::Log& log, const Clock& clock);

struct Repaired {
  log::Salvaged salvaged;
  std::size_t restored_runs = 0;
  std::filesystem::path copy;  // Where the damaged store now is, unchanged.
};

// Replaces a store by one made of what can still be read. If it is stopped, the store is as it was.
Result<Repaired> Repair(const std::filesystem::path& data);

}  // namespace oncelog::service
