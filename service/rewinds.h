#pragma once

#include "service/transaction.h"

// The rewind that a policy asks for when a run is unhealthy.
namespace oncelog::service {

Result<void> RewindIfUnhealthy(Transaction& transaction);
// The same before a model.request, so that a busy worker cannot keep it off.
Result<void> RewindBeforeTurn(Transaction& transaction, projector::Draft& draft);

}  // namespace oncelog::service
