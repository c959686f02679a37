#pragma once

#include "service/engine/exchange.h"

namespace oncelog::service {

// Takes a text out of the events that hold it, and out of the store's files and the search index.
Async<std::string> PostRedact(Exchange& exchange);

}  // namespace oncelog::service
