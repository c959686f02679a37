#pragma once

#include "service/engine/feature.h"

namespace oncelog::service {

// Keeps a changed program from repeating what its runs have done.
const Feature& DeploysFeature();

}  // namespace oncelog::service
