#pragma once

#include "service/engine/transaction.h"

// Marking the runs of a store that has gone back in time.
namespace oncelog::service {

// Appends run.restored. Nothing that was lost is older than `lost_since`.
Result<void> AddRestored(Transaction& transaction, std::string_view reason, Millis lost_since);

// A backup is whole up to its last event. A repair may have lost the end of any run.
enum class Loss : bool { kAfterBackup, kAnywhere };

// The log no longer knows what was permitted, so this appends run.restored to every run that has
// not ended. Nothing else may use the log meanwhile. Returns how many runs that was.
Result<std::size_t> MarkRestored(std::shared_ptr<log::Log> log, Features features,
                                 std::shared_ptr<const Clock> clock, Loss loss);

}  // namespace oncelog::service
