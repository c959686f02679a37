#include "server/access.h"

#include <boost/beast/core/string.hpp>

#include "base/random.h"

namespace oncelog::server {

Result<service::Caller> Identify(const Tokens& tokens, std::string_view authorization) {
  if (tokens.empty()) return Result<service::Caller>();
  constexpr std::string_view kScheme = "Bearer ";
  if (!boost::beast::iequals(authorization.substr(0, kScheme.size()), kScheme)) {
    return Fail(
        Code::kUnauthorized,
        "this server needs a token: send Authorization: Bearer TOKEN, or set ONCELOG_TOKEN");
  }
  // By hash, so the time that the look-up takes says nothing of a secret.
  const auto known = tokens.find(Sha256(authorization.substr(kScheme.size())));
  if (known != tokens.end()) return known->second;
  return Fail(Code::kUnauthorized, "the token is not one of this server's");
}

std::string NewToken() { return "oncelog_" + Hex(Random()) + Hex(Random()); }

}  // namespace oncelog::server
