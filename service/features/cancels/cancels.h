#pragma once

#include "service/engine/feature.h"

namespace oncelog::service {

// Asks a run to stop, and lets it clean up.
const Feature& CancelsFeature();

}  // namespace oncelog::service
