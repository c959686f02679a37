#include "server/wire.h"

#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/write.hpp>
#include <sstream>

#include "base/json_writer.h"

namespace oncelog::server {
namespace {

namespace http = boost::beast::http;

constexpr std::size_t kHeaderBytesMax = 16 * kKiB;
constexpr std::size_t kUsualBytesMax = 4 * kKiB;

std::string Spelled(const http::response<http::empty_body>& message) {
  std::ostringstream text;
  text << message.base();
  return std::move(text).str();
}

std::string HeadFor(const Response& response, bool keep_alive) {
  http::response<http::empty_body> message(http::int_to_status(response.status), 11);
  message.set(http::field::content_type, response.content_type);
  message.set("X-Content-Type-Options", "nosniff");
  for (const auto& [name, value] : response.headers) message.set(name, value);
  message.keep_alive(keep_alive);
  // A stream has no length: it ends when the connection does.
  if (!response.more && response.status != 204) message.content_length(response.body.size());
  return Spelled(message);
}

}  // namespace

RequestParser::RequestParser(Request& request) : request_(request) {
  header_limit(kHeaderBytesMax);
  body_limit(kRequestBytesMax);
}

void RequestParser::on_request_impl(http::verb /*verb*/, Text method, Text target, int /*version*/,
                                    ErrorCode& /*error*/) {
  request_.method = method;
  request_.target = target;
}

void RequestParser::on_field_impl(http::field field, Text name, Text value, ErrorCode& /*error*/) {
  using boost::beast::iequals;
  if (past_header_) return;  // A trailer, which comes after the request has been screened.
  const auto keep = [&](std::string& into) {
    if (into.empty()) into = value;
  };
  if (field == http::field::host) keep(request_.host);
  if (field == http::field::content_type) keep(request_.content_type);
  if (field == http::field::accept) keep(request_.accept);
  if (field == http::field::authorization) keep(request_.authorization);
  if (field == http::field::origin && !request_.origin) request_.origin = value;
  if (field == http::field::expect) expects_continue_ = iequals(value, "100-continue");
  if (field == http::field::unknown && iequals(name, "Last-Event-ID")) keep(request_.last_event_id);
}

void RequestParser::on_body_init_impl(const Length& length, ErrorCode& /*error*/) {
  request_.body.reserve(length.value_or(0));
}

std::size_t RequestParser::on_body_impl(Text piece, ErrorCode& /*error*/) {
  request_.body += piece;
  return piece.size();
}

std::size_t RequestParser::on_chunk_body_impl(std::uint64_t /*left*/, Text piece,
                                              ErrorCode& error) {
  return on_body_impl(piece, error);
}

const std::string& Heads::Of(const Response& response, bool keep_alive) {
  const bool usual = keep_alive && response.status == 200 && response.headers.empty() &&
                     !response.more && response.content_type == "application/json" &&
                     response.body.size() < kUsualBytesMax;
  std::string& head = usual ? usual_[response.body.size()] : other_;
  if (!usual || head.empty()) head = HeadFor(response, keep_alive);
  return head;
}

std::string Heads::Continue() { return Spelled({http::status::continue_, 11}); }

Response Problem(const Error& error) {
  const unsigned status = HttpStatus(error.code);
  json::Writer out;
  out.BeginObject().Field("type", "about:blank");
  out.Field("title", std::string_view(http::obsolete_reason(http::int_to_status(status))));
  out.Field("status", status).Field("code", Name(error.code)).Field("detail", error.message);
  for (const auto& [name, value] : error.members) out.Field(name, json::Value(value));
  Response response{status, "application/problem+json", out.EndObject().Finish()};
  if (status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (status == 503) response.headers.emplace_back("Retry-After", "1");
  return response;
}

}  // namespace oncelog::server
