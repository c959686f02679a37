#include "server/tls.h"

#include <boost/asio/ssl/context.hpp>

namespace oncelog::server {

Result<Tls> LoadTls(const std::string& certificate, const std::string& key) {
  using boost::asio::ssl::context;
  auto tls = std::make_shared<context>(context::tls_server);
  SSL_CTX_set_min_proto_version(tls->native_handle(), TLS1_2_VERSION);
  SSL_CTX_set_options(tls->native_handle(), SSL_OP_NO_RENEGOTIATION);
  // Or OpenSSL would stop the server to ask at the terminal.
  tls->set_password_callback([](std::size_t, context::password_purpose) { return ""; });
  boost::system::error_code error;
  tls->use_certificate_chain_file(certificate, error);
  if (error)
    return Fail(Code::kInvalid, "{} is no PEM certificate: {}", certificate, error.message());
  tls->use_private_key_file(key, context::pem, error);
  if (!error && SSL_CTX_check_private_key(tls->native_handle()) == 1) return tls;
  return Fail(Code::kInvalid, "{} is not the certificate's key, in PEM and with no password", key);
}

}  // namespace oncelog::server
