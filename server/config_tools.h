#pragma once

#include "recovery/tools.h"
#include "server/config_section.h"

namespace oncelog::server {

// One [tools.NAME] of the configuration.
recovery::Tool ReadTool(Section& section);

}  // namespace oncelog::server
