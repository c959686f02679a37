#pragma once

#include "service/engine/feature.h"

namespace oncelog::service {

// Stores a price with each response that reports no cost. Its part is prices::LivePrices.
const Feature& CostsFeature();

}  // namespace oncelog::service
