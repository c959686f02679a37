#pragma once

#include "server/routes.h"

// The routes that the search index answers.
namespace oncelog::server {

Async<Response> GetSearch(Exchange& exchange);
Async<Response> GetStats(Exchange& exchange);

}  // namespace oncelog::server
