#include "base/io/http_client.h"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/ssl/host_name_verification.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/span_body.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <boost/url/encode.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <filesystem>
#include <map>
#include <mutex>

#include "base/limits.h"
#include "base/text.h"

namespace oncelog {
namespace {

namespace beast = boost::beast;
namespace http = beast::http;
namespace ssl = asio::ssl;
using asio::ip::tcp;
using boost::system::error_code;
using Request = http::request<http::span_body<const char>>;

auto Into(error_code& error) { return asio::redirect_error(asio::use_awaitable, error); }

// Loading the authorities takes tens of milliseconds, so a file is loaded again only once it
// changes.
Result<ssl::context*> TlsContext(const std::string& ca_file) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, std::filesystem::file_time_type>, ssl::context> contexts;
  std::error_code missing;
  const std::pair version(ca_file, std::filesystem::last_write_time(ca_file, missing));
  const std::lock_guard lock(mutex);
  if (const auto known = contexts.find(version); known != contexts.end()) return &known->second;
  ssl::context context(ssl::context::tls_client);
  context.set_verify_mode(ssl::verify_peer);
  SSL_CTX_set_min_proto_version(context.native_handle(), TLS1_2_VERSION);
  error_code error;
  ca_file.empty() ? context.set_default_verify_paths(error)
                  : context.load_verify_file(ca_file, error);
  if (error) return Fail(Code::kUnreachable, "loading {}: {}", ca_file, error.message());
  return &contexts.emplace(version, std::move(context)).first->second;
}

Result<void> Identify(SSL* tls, const HttpClient::Options& options) {
  if (options.certificate_file.empty()) return {};
  if (SSL_use_certificate_chain_file(tls, options.certificate_file.c_str()) == 1 &&
      SSL_use_PrivateKey_file(tls, options.key_file.c_str(), SSL_FILETYPE_PEM) == 1) {
    return {};
  }
  return Fail(Code::kInvalid, "'{}' and '{}' are not a certificate and its key, in PEM",
              options.certificate_file, options.key_file);
}

// A look-up cannot be cancelled, so at the deadline it is left to finish alone.
Async<tcp::resolver::results_type> Resolve(const Url& url, Deadline deadline) {
  struct Lookup {
    explicit Lookup(const asio::any_io_executor& executor) : resolver(executor), done(executor) {}
    tcp::resolver resolver;
    Signal done;
    error_code error;
    tcp::resolver::results_type found;
  };
  const auto lookup = std::make_shared<Lookup>(co_await asio::this_coro::executor);
  lookup->resolver.async_resolve(url.host, url.port, [lookup](error_code error, auto found) {
    lookup->error = error;
    lookup->found = std::move(found);
    lookup->done.Raise();
  });
  const bool in_time = co_await lookup->done.Wait(deadline);
  if (!in_time) lookup->error = asio::error::timed_out;
  if (lookup->error) {
    co_return Fail(Code::kUnreachable, "looking up {}: {}", url.host, lookup->error.message());
  }
  co_return lookup->found;
}

}  // namespace

class HttpClient::Connection {
 public:
  explicit Connection(const asio::any_io_executor& executor) : tcp_(executor) {
    buffer_.reserve(16 * kKiB);
  }

  Async<void> Open(const Url& url, const Options& options, Deadline deadline) {
    const auto addresses = co_await Resolve(url, deadline);
    if (!addresses) co_return Fail(addresses);
    error_code error;
    tcp_.expires_at(deadline);
    co_await tcp_.async_connect(*addresses, Into(error));
    if (!error) tcp_.socket().set_option(tcp::no_delay(true), error);
    if (!error && url.tls) {
      const Result<ssl::context*> context = TlsContext(options.ca_file);
      if (!context) co_return Fail(context);
      tls_.emplace(tcp_, **context);
      tls_->set_verify_callback(ssl::host_name_verification(url.host));
      SSL_set_tlsext_host_name(tls_->native_handle(), url.host.c_str());
      if (auto shown = Identify(tls_->native_handle(), options); !shown) co_return shown;
      co_await tls_->async_handshake(ssl::stream_base::client, Into(error));
    }
    if (error)
      co_return Fail(Code::kUnreachable, "connecting to {}: {}", url.authority, error.message());
    co_return Result<void>();
  }

  Async<Reply> Exchange(const Request& request, std::size_t bytes_max, Deadline deadline,
                        const Taker* take) {
    tcp_.expires_at(deadline);
    return tls_ ? Exchange(*tls_, request, bytes_max, take)
                : Exchange(tcp_, request, bytes_max, take);
  }

  void Close() { tcp_.close(); }
  bool reusable() const { return reusable_; }

 private:
  static Reply HeadOf(const http::response_header<>& head) {
    Reply reply;
    reply.status = head.result_int();
    reply.content_type = head[http::field::content_type];
    reply.retry_after = head[http::field::retry_after];
    for (const auto& field : head)
      reply.headers.emplace_back(boost::to_lower_copy(std::string(field.name_string())),
                                 field.value());
    return reply;
  }

  template <class Stream>
  Async<Reply> Exchange(Stream& stream, const Request& request, std::size_t bytes_max,
                        const Taker* take) {
    reusable_ = false;
    error_code error;
    co_await http::async_write(stream, request, Into(error));
    std::optional<http::response_parser<http::string_body>> parser;
    // Any number of interim replies (1xx) may come first.
    while (!error && (!parser || parser->get().result_int() / 100 == 1)) {
      parser.emplace().body_limit(bytes_max);
      // Apart, since Beast 1.81 overlooks the limit when the body begins in the same read.
      co_await http::async_read_header(stream, buffer_, *parser, Into(error));
    }
    Reply reply = error ? Reply() : HeadOf(parser->get());
    if (!error && take == nullptr) {
      co_await http::async_read(stream, buffer_, *parser, Into(error));
      reply.body = std::move(parser->get().body());
    }
    while (!error && take != nullptr && (*take)(reply) && !parser->is_done()) {
      co_await http::async_read_some(stream, buffer_, *parser, Into(error));
      reply.body += parser->get().body();
      parser->get().body().clear();
    }
    if (error == beast::error::timeout) co_return Fail(Code::kTimeout, "no reply in time");
    if (error) co_return Fail(Code::kIo, "no whole reply: {}", error.message());
    reusable_ = parser->is_done() && parser->get().keep_alive();
    co_return reply;
  }

  beast::tcp_stream tcp_;
  std::optional<ssl::stream<beast::tcp_stream&>> tls_;
  beast::flat_buffer buffer_;
  bool reusable_ = false;
};

Result<Url> ParseUrl(std::string_view text) {
  const auto url = boost::urls::parse_uri(text);
  const bool tls = url && url->scheme_id() == boost::urls::scheme::https;
  if (!url || (!tls && url->scheme_id() != boost::urls::scheme::http) || url->host().empty()) {
    return Fail(Code::kInvalid, "'{}' is not an http:// or https:// URL", Printable(text, 200));
  }
  if (url->has_userinfo()) return Fail(Code::kInvalid, "a URL must not hold a name or a password");
  std::string port =
      url->port().empty() ? std::string(tls ? "443" : "80") : std::string(url->port());
  return Url{tls, url->host_address(), std::move(port), std::string(url->encoded_host_and_port()),
             std::string(url->encoded_target())};
}

std::string PercentEncoded(std::string_view text) {
  return boost::urls::encode(text, boost::urls::unreserved_chars);
}

HttpClient::HttpClient(Url url, Options options)
    : url_(std::move(url)), options_(std::move(options)) {}

HttpClient::~HttpClient() = default;

Async<HttpClient::Reply> HttpClient::Send(std::string_view method, std::string_view target,
                                          std::string_view body, Deadline deadline,
                                          const Taker* take) {
  if (!aborted_ && (!connection_ || !connection_->reusable())) {
    connection_ = std::make_unique<Connection>(co_await asio::this_coro::executor);
    const Result<void> opened = co_await connection_->Open(url_, options_, deadline);
    if (!opened) co_return Fail(opened);
  }
  if (aborted_) co_return Fail(Code::kUnreachable, "the request was called off");
  const std::size_t query = std::min(url_.target.find('?'), url_.target.size());
  std::string path = url_.target.substr(0, query);
  if (path.ends_with('/') && target.starts_with('/')) path.pop_back();
  path += target;
  if (query < url_.target.size())
    path +=
        (target.find('?') == std::string_view::npos ? '?' : '&') + url_.target.substr(query + 1);
  Request request;
  request.method_string(method);
  request.target(path.starts_with('/') ? path : '/' + path);
  request.set(http::field::host, url_.authority);
  if (!body.empty()) request.set(http::field::content_type, "application/json");
  for (const auto& [name, value] : options_.headers) request.set(name, value);
  request.body() = {body.data(), body.size()};
  request.prepare_payload();
  co_return co_await connection_->Exchange(request, options_.reply_bytes_max, deadline, take);
}

void HttpClient::Abort() {
  aborted_ = true;
  if (connection_) connection_->Close();
}

}  // namespace oncelog
