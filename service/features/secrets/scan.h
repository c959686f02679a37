#pragma once

#include "service/engine/exchange.h"

namespace oncelog::service {

// A POST, so that a pattern is in no proxy's log.
Async<std::string> PostScan(Exchange& exchange);

}  // namespace oncelog::service
