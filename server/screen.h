#pragma once

#include "base/result.h"
#include "server/http.h"

namespace oncelog::server {

// Refuses what a web page could send to a server on the visitor's own machine: a foreign Host
// (DNS rebinding), a foreign Origin, and a body that needs no CORS preflight.
// A rebound page has no token, so a server that needs one may have `any_host`.
Result<void> ScreenRequest(const Request& request, bool any_host);

}  // namespace oncelog::server
