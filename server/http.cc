#include "server/http.h"

#include <boost/asio/bind_executor.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/dispatch.hpp>
#include <deque>
#include <thread>

#include "server/connections.h"

namespace oncelog::server {
namespace {

using asio::ip::tcp;
using boost::system::error_code;

// A refusal over TLS needs a handshake, and as much memory as any connection.
constexpr std::size_t kTlsRefusalsMax = 256;

// Takes connections, and deals them out to its threads in turn.
class BeastServer final : public HttpServer {
 public:
  BeastServer(tcp::acceptor acceptor, Options options)
      : options_(std::move(options)), acceptor_(std::move(acceptor)), tls_(options_.tls) {
    threads_.emplace_back(acceptor_.get_executor(), options_, census_);
    while (threads_.size() < options_.threads)
      threads_.emplace_back(contexts_.emplace_back(1).get_executor(), options_, census_);
  }

  std::string url() const override {
    const tcp::endpoint local = acceptor_.local_endpoint();
    const std::string host = local.address().to_string();
    return fmt::format("{}://{}:{}", options_.tls ? "https" : "http",
                       local.address().is_v6() ? '[' + host + ']' : host, local.port());
  }

  bool on_loopback() const override { return acceptor_.local_endpoint().address().is_loopback(); }
  void SetTls(Tls tls) override { tls_ = std::move(tls); }

  asio::awaitable<void> Serve() override {
    Signal finished(acceptor_.get_executor());
    std::size_t keeping = threads_.size();
    const auto ended = [&](const std::exception_ptr& thrown) {
      if (thrown) std::rethrow_exception(thrown);
      if (--keeping == 0) finished.Raise();
    };
    for (Connections& own : threads_)
      asio::co_spawn(own.executor(), own.Keep(),
                     asio::bind_executor(acceptor_.get_executor(), ended));
    std::vector<std::jthread> others;
    others.reserve(contexts_.size());
    for (asio::io_context& context : contexts_) others.emplace_back([&context] { context.run(); });
    while (acceptor_.is_open()) co_await AcceptOne();
    for (Connections& own : threads_) asio::post(own.executor(), [&own] { own.Stop(); });
    co_await finished.Wait();
  }

  void Stop() override { acceptor_.close(); }

 private:
  asio::awaitable<void> AcceptOne() {
    Connections& next = threads_[turn_++ % threads_.size()];
    error_code error;
    tcp::socket socket(next.executor());
    co_await acceptor_.async_accept(socket, asio::redirect_error(asio::use_awaitable, error));
    // An error most likely means that the descriptors have run out.
    bool room = !error && census_.counted < options_.connections_max;
    if (!room && acceptor_.is_open()) room = co_await ShedSlowest();
    if (error && !room && acceptor_.is_open()) co_await SleepUntil(After(50));
    if (error || (!room && tls_ && census_.excess > kTlsRefusalsMax)) co_return;
    ++(room ? census_.counted : census_.excess);
    asio::dispatch(next.executor(),
                   [&next, socket = std::move(socket), tls = tls_, room]() mutable {
                     next.Admit(std::move(socket), std::move(tls), room);
                   });
  }

  asio::awaitable<bool> ShedSlowest() {
    std::pair<Deadline, Connections*> slowest(Deadline::max(), nullptr);
    for (Connections& own : threads_) {
      const Deadline since =
          co_await asio::co_spawn(own.executor(), own.SlowSince(), asio::use_awaitable);
      if (since < slowest.first) slowest = {since, &own};
    }
    Connections* const own = slowest.second;
    if (own == nullptr) co_return false;
    co_return co_await asio::co_spawn(own->executor(), own->ShedOne(), asio::use_awaitable);
  }

  const Options options_;
  tcp::acceptor acceptor_;
  Tls tls_;
  Census census_;
  std::deque<asio::io_context> contexts_;  // Of all threads but the first.
  std::deque<Connections> threads_;
  std::size_t turn_ = 0;
};

}  // namespace

Result<std::unique_ptr<HttpServer>> HttpServer::Listen(asio::io_context& context, Options options) {
  const Result<Url> url = ParseUrl("http://" + options.listen);
  if (!url || !url->target.empty() || !url->authority.ends_with(':' + url->port)) {
    return Fail(Code::kInvalid,
                "cannot listen on '{}': it must be HOST:PORT, such as 127.0.0.1:7447",
                options.listen);
  }
  error_code error;
  const auto address =
      asio::ip::make_address(url->host == "localhost" ? "127.0.0.1" : url->host, error);
  const unsigned long port = std::strtoul(url->port.c_str(), nullptr, 10);
  if (error || port > UINT16_MAX) {
    return Fail(
        Code::kInvalid,
        "cannot listen on '{}': it takes an IP address or localhost, and a port up to 65535",
        options.listen);
  }
  if (options.loopback_only && !address.is_loopback()) {
    return Fail(Code::kInvalid,
                "cannot listen on '{}': beyond loopback the server needs tokens; see `oncelog "
                "token --help`",
                options.listen);
  }
  const tcp::endpoint endpoint(address, port);
  tcp::acceptor acceptor(context);
  acceptor.open(endpoint.protocol(), error);
  if (!error) acceptor.set_option(tcp::acceptor::reuse_address(true), error);
  if (!error) acceptor.bind(endpoint, error);
  if (!error) acceptor.listen(tcp::acceptor::max_listen_connections, error);
  if (error) {
    return Fail(Code::kIo, "cannot listen on {}: {}; choose another port with --listen",
                options.listen, error.message());
  }
  return std::make_unique<BeastServer>(std::move(acceptor), std::move(options));
}

}  // namespace oncelog::server
