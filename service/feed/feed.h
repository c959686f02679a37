#pragma once

#include "service/engine/feature.h"

namespace oncelog::service {

// What follows the feed: its readers, their consumers, and the questions to the index, which need
// the part Indexer.
const Feature& FeedFeature();

}  // namespace oncelog::service
