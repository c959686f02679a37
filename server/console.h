#pragma once

#include "server/http.h"

// The console's files, which the build embeds. They hold nothing of the store, and need no token.
namespace oncelog::server {

bool IsForConsole(const Request& request);
Response ConsoleFile(const Request& request);

}  // namespace oncelog::server
