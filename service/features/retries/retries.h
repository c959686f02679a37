#pragma once

#include "service/engine/feature.h"

namespace oncelog::service {

// Sets the time of a call's next attempt, and notes which calls their workers can probe.
const Feature& RetriesFeature();

}  // namespace oncelog::service
