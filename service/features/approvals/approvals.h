#pragma once

#include "service/engine/transaction.h"

// Calls that wait for a person.
namespace oncelog::service {

inline constexpr char kAwaiting = 'z';  // The runs whose calls await approval.

// Notes in the header of an intent, or of a change to one, that its call must wait for a person.
void NoteApproval(Draft& draft);

Result<std::uint64_t> CountAwaiting(const log::Reader& log);

const Feature& ApprovalsFeature();

// Makes a call wait for a person, for one of the server's own reasons.
Result<void> Hold(Transaction& transaction, const Call& call, std::string_view why);

}  // namespace oncelog::service
