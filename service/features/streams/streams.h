#pragma once

#include "service/engine/feature.h"

namespace oncelog::service {

// Text as it comes, and word of which of it stands.
const Feature& StreamsFeature();

}  // namespace oncelog::service
