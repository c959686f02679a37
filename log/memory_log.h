#pragma once

#include <memory>

#include "log/log.h"

namespace oncelog::log {

// A store that keeps nothing once it is destroyed. Appends are done when Append returns.
std::unique_ptr<Log> NewMemoryLog(Observer observer = {});

}  // namespace oncelog::log
