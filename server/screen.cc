#include "server/screen.h"

#include <boost/asio/ip/address.hpp>
#include <boost/beast/core/string.hpp>

#include "base/text.h"

namespace oncelog::server {
namespace {

using boost::beast::iequals;

// Any port passes, since a tunnel may change it.
bool IsLoopback(const std::string& host) {
  const Result<Url> url = ParseUrl("http://" + host);
  if (!url || url->authority != host) return false;
  boost::system::error_code error;
  const auto address = asio::ip::make_address(url->host, error);
  return error ? iequals(url->host, "localhost") : address.is_loopback();
}

bool IsJson(std::string_view content_type) {
  if (content_type == "application/json") return true;
  std::string_view essence = content_type.substr(0, content_type.find(';'));
  essence = essence.substr(0, essence.find_last_not_of(" \t") + 1);
  // A browser goes by the last of several types, so a list could pass as a form's.
  return iequals(essence.substr(0, 12), "application/") &&
         (iequals(essence.substr(essence.size() - 4), "json") ||
          iequals(essence.substr(essence.size() - 5), "jsonl")) &&
         content_type.find(',') == std::string_view::npos;
}

}  // namespace

Result<void> ScreenRequest(const Request& request, bool any_host) {
  // Nearly every request names the host that the last one did.
  thread_local std::optional<std::string> known_host;
  if (!any_host && request.host != known_host && !IsLoopback(request.host)) {
    return Fail(Code::kForbidden, "the Host '{}' is not this machine; use 127.0.0.1 or localhost",
                Printable(request.host, 100));
  }
  if (!any_host) known_host = request.host;
  if (request.origin && !iequals(*request.origin, "http://" + request.host) &&
      !iequals(*request.origin, "https://" + request.host)) {
    return Fail(Code::kForbidden, "pages from the Origin '{}' may not use this server",
                Printable(*request.origin, 100));
  }
  // A page cannot send a PUT without a preflight, and a blob is not JSON.
  if (request.has_body && request.method != "PUT" && !IsJson(request.content_type)) {
    return Fail(Code::kUnsupportedMediaType,
                "a body needs the header Content-Type: application/json (with curl, use --json)");
  }
  return {};
}

}  // namespace oncelog::server
