// Several small requests as one.

#include <boost/asio/co_spawn.hpp>

#include "base/fields.h"
#include "base/json_writer.h"
#include "base/signal.h"
#include "server/dispatch.h"

namespace oncelog::server {
namespace {

constexpr std::size_t kTogetherMax = 64;

Result<std::vector<Request>> ParseTogether(std::string body) {
  if (body.size() > kLightBytesMax) {
    return Fail(Code::kTooLarge, "this body may have at most {} KiB; send large requests alone",
                kLightBytesMax / kKiB);
  }
  // Each body may be as deep as it could be alone.
  const auto document = json::Document::Parse(std::move(body), kJsonDepthMax + 3);
  if (!document) return Fail(document);
  Fields fields(document->root(), "");
  fields.AllowOnly({"requests"});
  std::vector<Request> requests;
  for (const json::Value item : fields.Array("requests", Fields::kRequired).Items()) {
    Fields one(fields, item, fmt::format("requests[{}]", requests.size()));
    one.AllowOnly({"path", "body"});
    Request& request = requests.emplace_back();
    request.method = "POST";
    request.target = one.String("path", Fields::kRequired).String();
    request.body = one.Object("body", Fields::kRequired).text();
    // Any other could keep the rest waiting.
    const std::string_view path =
        std::string_view(request.target).substr(0, request.target.find('?'));
    if (!path.starts_with("/v1/runs/") ||
        !(path.ends_with("/events") || path.ends_with("/calls"))) {
      one.Refuse("path", "must be a run's /events or /calls");
    }
  }
  if (requests.size() > kTogetherMax)
    fields.Refuse("requests", fmt::format("may hold at most {}", kTogetherMax));
  if (!fields.status()) return Fail(fields.status());
  return requests;
}

}  // namespace

Async<std::string> PostTogether(service::Exchange& exchange) {
  Result<std::vector<Request>> requests = ParseTogether(std::move(exchange.body));
  if (!requests) co_return Fail(requests);
  const asio::any_io_executor executor = co_await asio::this_coro::executor;
  std::vector<Response> replies(requests->size());
  std::size_t left = replies.size();
  std::size_t bytes = 0;
  Signal finished(executor);
  for (std::size_t i = 0; i < replies.size(); ++i) {
    asio::co_spawn(executor, Dispatch(exchange.engine, exchange.caller, (*requests)[i]),
                   [&, i](const std::exception_ptr& thrown, Response reply) {
                     bytes += reply.body.size();
                     replies[i] = thrown || bytes > kPageBytesMax
                                      ? Problem({Code::kOutcomeUnknown,
                                                 "there is no reply here; send this request alone"})
                                      : std::move(reply);
                     if (--left == 0) finished.Raise();
                   });
  }
  if (left > 0) co_await finished.Wait();
  json::Writer out;
  out.BeginObject().BeginArray("replies");
  for (const Response& reply : replies) {
    out.BeginObject()
        .Field("status", reply.status)
        .Field("body", json::Value(reply.body))
        .EndObject();
  }
  co_return out.EndArray().EndObject().Finish();
}

}  // namespace oncelog::server
