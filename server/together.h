#pragma once

#include "server/routes.h"

namespace oncelog::server {

// Several of a worker's small requests in one, which spares both ends most of HTTP's cost. They run
// side by side, and each has the reply that it would have had alone.
Async<Response> PostTogether(Exchange& exchange);

}  // namespace oncelog::server
