#pragma once

#include <string>

#include "schemas/event.h"

namespace oncelog::search {

// What a search looks at in an event: empty for most types.
std::string TextOf(const Event& event);

}  // namespace oncelog::search
