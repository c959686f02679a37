#include "tools/client/api.h"

#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>

#include "base/hash.h"
#include "base/random.h"
#include "base/text.h"

namespace oncelog::client {

// Replies wrap values that were at the limit in their requests.
constexpr std::size_t kReplyDepthMax = 2 * kJsonDepthMax;

std::string FromEnvironment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): no thread sets any.
  return value != nullptr ? value : "";
}

Result<Headers> TokenHeaders() {
  const std::string token = boost::trim_copy(FromEnvironment("ONCELOG_TOKEN"));
  if (token.empty()) return Headers();
  if (!IsId(token)) return Fail(Code::kInvalid, "ONCELOG_TOKEN must be {}", kIdRule);
  return Headers{{"Authorization", "Bearer " + token}};
}

std::string RunPath(std::string_view run) { return "/v1/runs/" + PercentEncoded(run); }

std::string Parameter(std::string_view name, std::string_view value) {
  return value.empty() ? "" : fmt::format("&{}={}", name, PercentEncoded(value));
}

std::string Parameter(std::string_view name, const std::vector<std::string>& values) {
  std::string query;
  for (const std::string& value : values) query += Parameter(name, value);
  return query;
}

std::string NewId() { return Hex(Random()); }

std::string NewEvent::Body() const {
  json::Writer body;
  body.BeginObject().Field("epoch", epoch, "expect_version",
                           json::OnlyIf(expect_version >= 0, expect_version));
  body.BeginArray("events").Flat("id", id, "type", type, "data", json::Value(data));
  return body.EndArray().EndObject().Finish();
}

Result<HttpClient::Reply> Link::Send(std::string_view method, std::string_view target,
                                     std::string_view body, Deadline deadline,
                                     const HttpClient::Taker& take) {
  Result<HttpClient::Reply> reply = Fail(Code::kIo, "the request could not be sent");
  asio::co_spawn(context_, client_.Send(method, target, body, deadline, take ? &take : nullptr),
                 [&](const std::exception_ptr& thrown, Result<HttpClient::Reply> result) {
                   if (!thrown) reply = std::move(result);
                 });
  context_.restart();
  context_.run();
  return reply;
}

void Link::Abort() {
  asio::post(context_, [this] { client_.Abort(); });
}

Api::Api(std::string url, Millis reply_ms) : url_(std::move(url)), reply_ms_(reply_ms) {
  boost::split(servers_, url_, [](char c) { return c == ','; });
  for (std::string& server : servers_) boost::trim(server);
}

Api::Reply Api::Append(std::string_view run, const NewEvent& event) {
  return Post(RunPath(run) + "/events", event.Body());
}

Api::Reply Api::Send(std::string_view method, std::string_view target, std::string_view body,
                     bool bytes) {
  for (std::size_t left = servers_.size();;) {
    Result<std::string> reply = SendToFirst(method, target, body, bytes);
    if (reply || !MayPass(reply.error())) return reply;
    link_ = nullptr;
    std::ranges::rotate(servers_, servers_.begin() + 1);
    const Code code = reply.error().code;
    if (--left == 0 ||
        (code != Code::kUnreachable && code != Code::kUnavailable && method != "GET"))
      return reply;
  }
}

Api::Reply Api::SendToFirst(std::string_view method, std::string_view target, std::string_view body,
                            bool bytes) {
  if (!link_) {
    const Result<Url> url = ParseUrl(servers_.front());
    if (!url) return Fail(url);
    const Result<Headers> headers = TokenHeaders();
    if (!headers) return Fail(headers);
    link_ = std::make_unique<Link>(*url, HttpClient::Options{.headers = *headers});
  }
  Result<HttpClient::Reply> reply = link_->Send(method, target, body, After(reply_ms_));
  if (!reply && reply.error().code == Code::kUnreachable) {
    if (reply.error().message.find("certificate") != std::string::npos) {
      return Fail(Code::kUnreachable,
                  "{} is not trusted ({}). Name a private authority with SSL_CERT_FILE", url_,
                  reply.error().message);
    }
    return Fail(Code::kUnreachable,
                "no server answers at {} ({}). Start one with `oncelog serve`, or name yours with "
                "--url or ONCELOG_URL",
                url_, reply.error().message);
  }
  if (!reply) return Fail(fmt::format("{} may or may not have taken the request", url_), reply);

  if (bytes && reply->status == 200) return std::move(reply->body);
  Result<std::string> text = json::Parse(reply->body, kReplyDepthMax);
  if (text && reply->status == 200) return text;
  const json::Object problem(text ? json::Value(*text) : json::Value());
  if (!problem["code"]) {
    return Fail(Code::kIo, "{} does not answer as oncelog does (status {})", url_, reply->status);
  }
  const std::string code = problem["code"].String();
  return Fail(CodeNamed(code), "{} [{}]", problem["detail"].String(), code);
}

}  // namespace oncelog::client
