#include "server/dispatch.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <boost/url.hpp>

#include "base/text.h"
#include "server/console.h"
#include "service/runs/reply_mask.h"

namespace oncelog::server {
namespace {

using service::Exchange;
using service::Route;

struct Target {
  std::vector<std::string> segments;
  service::Query::Parameters parameters;
};

Result<Target> Decode(std::string_view text) {
  const auto url = boost::urls::parse_origin_form(text);
  if (!url) return Fail(Code::kInvalid, "the path or the query is not properly percent-encoded");
  Target target{{url->segments().begin(), url->segments().end()}, {}};
  boost::urls::encoding_opts form;
  form.space_as_plus = true;
  for (const auto parameter : url->encoded_params())
    target.parameters.emplace_back(parameter.key.decode(form), parameter.value.decode(form));
  return target;
}

// Whether the segments fit the pattern. Those that stand for a {name} go to `names`.
bool Match(std::string_view pattern, const std::vector<std::string>& segments,
           std::vector<std::string_view>& names) {
  names.clear();
  for (const std::string& segment : segments) {
    if (pattern.empty()) return false;
    pattern.remove_prefix(1);
    const std::string_view wanted = pattern.substr(0, pattern.find('/'));
    pattern.remove_prefix(wanted.size());
    if (wanted.starts_with('{')) {
      names.push_back(segment);
    } else if (wanted != segment) {
      return false;
    }
  }
  return pattern.empty();
}

// Fails unless the caller may use the route.
Result<void> Enter(const Route& route, Exchange& exchange) {
  const service::Access& access = route.access;
  Result<void> may = access.scopes != 0 ? exchange.caller.NeedAnyOf(access.scopes) : Result<void>();
  if (may && access.whole_store) may = exchange.caller.NeedAllRuns();
  if (may && !exchange.run.empty()) may = exchange.caller.NeedRun(exchange.run);
  if (!may) return may;
  if (route.method != "GET" && IsServers(exchange.run) && !access.servers_runs)
    return service::ServersOwn();
  exchange.query.AllowOnly(route.parameters);
  return exchange.query.status();
}

// If there is none, `methods` gets those of the routes with that path.
const Route* FindRoute(service::Features features, std::string_view method, const Target& target,
                       std::vector<std::string_view>& names,
                       std::vector<std::string_view>& methods) {
  for (const service::Feature* feature : features) {
    for (const Route& route : feature->routes) {
      if (!Match(route.path, target.segments, names)) continue;
      if (route.method == method) return &route;
      methods.push_back(route.method);
    }
  }
  return nullptr;
}

Response NoRoute(const std::vector<std::string_view>& methods) {
  if (methods.empty())
    return Problem({Code::kNoSuchRoute, "there is no such route; see /openapi.json"});
  Response refusal = Problem(
      {Code::kMethodNotAllowed, fmt::format("this route takes {}", fmt::join(methods, " and "))});
  refusal.headers.emplace_back("Allow", fmt::to_string(fmt::join(methods, ", ")));
  return refusal;
}

// What a method and a target come to, whoever asks.
struct Matched {
  const Route* route = nullptr;  // Null if there is only a refusal.
  Response refusal = {};
  std::string run = {};
  std::string name = {};
  service::Query::Parameters parameters = {};
};

Matched MatchAnew(service::Features features, const Request& request) {
  Result<Target> target = Decode(request.target);
  if (!target) return {.refusal = Problem(target.error())};
  std::vector<std::string_view> names;
  std::vector<std::string_view> methods;
  Matched matched{FindRoute(features, request.method, *target, names, methods)};
  if (matched.route == nullptr) return {.refusal = NoRoute(methods)};
  if (!std::ranges::all_of(names, IsId))
    return {.refusal =
                Problem({Code::kInvalid, fmt::format("an id in the path must be {}", kIdRule)})};
  const bool of_run = matched.route->path.starts_with("/v1/runs/");
  if (of_run) matched.run = names[0];
  if (names.size() > (of_run ? 1 : 0)) matched.name = names.back();
  matched.parameters = std::move(target->parameters);
  return matched;
}

// Valid until the thread's next call. A worker posts to the same few targets again and again, so
// those are remembered.
const Matched& MatchOf(service::Features features, const Request& request) {
  constexpr std::size_t kKnownMax = 4096;
  constexpr std::size_t kTargetBytesMax = 512;
  thread_local std::unordered_map<std::string, Matched> known;
  thread_local service::Features known_of;
  thread_local const std::pair<const std::string, Matched>* last = nullptr;
  thread_local Matched other;
  if (request.method != "POST" || request.target.size() > kTargetBytesMax)
    return other = MatchAnew(features, request);
  if (known.size() == kKnownMax || known_of.data() != features.data() ||
      known_of.size() != features.size()) {
    known.clear();
    known_of = features;
  } else if (last != nullptr && last->first == request.target) {
    return last->second;
  }
  auto found = known.find(request.target);
  last = nullptr;
  if (found == known.end())
    found = known.emplace(request.target, MatchAnew(features, request)).first;
  last = &*found;
  return found->second;
}

}  // namespace

bool IsPublic(const Request& request) {
  return request.target == "/healthz" || IsForConsole(request);
}

const Route* RouteOf(const service::Engine& engine, const Request& request) {
  return MatchOf(engine.features(), request).route;
}

asio::awaitable<Response> Dispatch(service::Engine& engine, service::Caller caller,
                                   Request& request) {
  const Matched& matched = MatchOf(engine.features(), request);
  const Route* const route = matched.route;
  if (route == nullptr && !IsForConsole(request)) co_return matched.refusal;
  if (route == nullptr)
    co_return request.method == "GET" ? ConsoleFile(request)
                                      : NoRoute(std::vector<std::string_view>(1, "GET"));

  Exchange exchange{.engine = engine,
                    .caller = caller,
                    .query = service::Query(matched.parameters),
                    .body = std::move(request.body),
                    .run = matched.run,
                    .name = matched.name,
                    .accept = std::move(request.accept),
                    .last_event_id = std::move(request.last_event_id),
                    .wanted = std::move(request.wanted)};
  if (auto entered = Enter(*route, exchange); !entered) co_return Problem(entered.error());
  const auto* mask = route->method == "GET" && exchange.query.Flag("mask")
                         ? engine.parts().Find<service::ReplyMask>()
                         : nullptr;
  Result<std::string> body = co_await route->handle(exchange);
  if (body && mask != nullptr && exchange.content_type != "application/json")
    body = Fail(Code::kInvalid, "mask is for pages of JSON");
  const std::function<void()> apply = [&] { body = mask->apply(*body); };
  if (body && mask != nullptr) co_await engine.Offload(apply);
  if (body) {
    const unsigned status =
        body->empty() && exchange.content_type == "application/json" ? 204 : 200;
    co_return Response{status, exchange.content_type, std::move(*body), std::move(exchange.headers),
                       std::move(exchange.more)};
  }
  if (body.error().code == Code::kCorrupt)
    body.error().message +=
        ". The store is damaged: stop the server, and run `oncelog repair --data DIR`";
  if (HttpStatus(body.error().code) == 500) spdlog::error("{}", body.error().message);
  co_return Problem(body.error());
}

}  // namespace oncelog::server
