#pragma once

#include "service/engine/feature.h"

namespace oncelog::service {

// Sleeps, signals, and waits for a signal.
const Feature& WaitsFeature();

}  // namespace oncelog::service
