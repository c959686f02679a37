#pragma once

#include <memory>
#include <string>

#include "base/result.h"

namespace boost::asio::ssl {
class context;
}

namespace oncelog::server {

// Null for plain HTTP.
using Tls = std::shared_ptr<boost::asio::ssl::context>;

// Both files are PEM, and the first may hold a chain.
Result<Tls> LoadTls(const std::string& certificate, const std::string& key);

}  // namespace oncelog::server
