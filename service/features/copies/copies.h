#pragma once

#include "service/engine/feature.h"

namespace oncelog::service {

// An imported response or call that another run holds already is noted as a copy, and not counted.
const Feature& CopiesFeature();

}  // namespace oncelog::service
