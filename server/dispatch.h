#pragma once

#include "server/http.h"
#include "service/engine/exchange.h"

// From a request to its route: matching, authorising, and the reply to an error.
namespace oncelog::server {

// Whether the request needs no token.
bool IsPublic(const Request& request);
// Null if it has none.
const service::Route* RouteOf(const service::Engine& engine, const Request& request);

// It takes what it needs out of the request.
asio::awaitable<Response> Dispatch(service::Engine& engine, service::Caller caller,
                                   Request& request);

// Several small requests as one.
Async<std::string> PostTogether(service::Exchange& exchange);

}  // namespace oncelog::server
