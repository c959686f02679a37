#pragma once

#include <string_view>
#include <vector>

#include "server/http.h"
#include "server/query.h"

namespace oncelog::service {
class Service;
}

namespace oncelog::server {

// One request, matched to its route.
struct Exchange {
  service::Service& service;
  Request request;
  Query query;
  std::string run = {};   // The path's {run},
  std::string name = {};  // and its {id} or {call}.
};

struct Route {
  std::string_view method;
  std::string_view path;
  std::vector<std::string_view> parameters;  // Of the query. Any other is refused.
  Async<Response> (*handle)(Exchange&);
};

const std::vector<Route>& Routes();

asio::awaitable<Response> Dispatch(service::Service& service, Request request);

// The text of openapi.json, which the build embeds.
std::string_view OpenApi();

}  // namespace oncelog::server
