#include "server/serve.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/signal_set.hpp>
#include <shared_mutex>

#include "log/memory_log.h"
#include "log/postgres/log.h"
#include "log/rocks/log.h"
#include "server/app.h"
#include "server/dispatch.h"
#include "server/screen.h"
#include "service/engine/reindex.h"
#include "service/feed/indexer.h"

namespace oncelog::server {
namespace {

Result<std::shared_ptr<log::Log>> OpenLog(const Config& config,
                                          const std::shared_ptr<BorrowedClock>& clock,
                                          log::Observer observer) {
  if (config.postgres.empty() && config.data == kInMemory)
    return log::NewMemoryLog(std::move(observer));
  auto opened =
      config.postgres.empty()
          ? log::OpenRocksLog({config.data, config.block_cache_bytes, std::move(observer)})
          : log::OpenPostgresLog(
                {config.postgres, std::move(observer), clock, service::BuiltByThisVersion()});
  if (!opened) return Fail(opened);
  return std::move(*opened);
}

std::string IndexDirectory(const Config& config) {
  if (!config.search_directory.empty()) return config.search_directory;
  return config.data == kInMemory || !config.postgres.empty() ? "" : config.data + "/search";
}

// An index that was left in the store would keep the words of the runs that are erased from now on.
Result<void> DeleteFormerIndex(const Config& config) {
  if (config.data == kInMemory || !config.postgres.empty()) return {};
  const std::string former = config.data + "/search";
  std::error_code missing;
  if (config.search_directory.empty() ||
      std::filesystem::weakly_canonical(log::Normalised(config.search_directory), missing) ==
          std::filesystem::weakly_canonical(log::Normalised(former), missing))
    return {};
  return service::DeleteIndex(former);
}

// Connections, probes and table files all take descriptors, and the usual soft limit is 1,024.
void RaiseFileLimit() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

void Rethrow(const std::exception_ptr& thrown) {
  if (thrown) std::rethrow_exception(thrown);
}

class Server {
 public:
  explicit Server(Config config) : config_(std::move(config)), tokens_(config_.tokens) {}

  Result<void> Run(bool reindex) {
    // First, so that a wrong address leaves no new store behind.
    auto http = HttpServer::Listen(
        context_, {config_.listen, config_.max_connections, quota_, config_.tokens.empty(),
                   config_.tls, std::bind_front(&Server::Screen, this),
                   std::bind_front(&Server::Handle, this), config_.network_threads});
    if (!http) return Fail(http);
    http_ = std::move(*http);
    if (!http_->on_loopback() && !config_.tls)
      spdlog::warn("without [tls], tokens and payloads cross the network in the clear");
    // Servers that share a database all go by its clock.
    const auto borrowed = std::make_shared<BorrowedClock>();
    const bool embedded = config_.postgres.empty();
    auto opened = OpenApp({.open_log = std::bind_front(OpenLog, std::cref(config_), borrowed),
                           .tools = config_.tools,
                           .cache_bytes = config_.run_cache_bytes,
                           .reindex = reindex,
                           .clock = embedded ? std::make_shared<Clock>() : borrowed,
                           .memory = quota_.get()},
                          {config_.retention, config_.search, IndexDirectory(config_),
                           Recipients(config_), config_.prices, config_.secrets});
    if (!opened) return Fail(opened);
    engine_ = std::move(*opened);
    if (auto deleted = DeleteFormerIndex(config_); !deleted) return deleted;

    asio::signal_set stops(context_, SIGTERM, SIGINT);
    stops.async_wait([&](boost::system::error_code, int) {
      spdlog::info("stopping: finishing what is under way");
      stops.clear();  // A second signal ends the process at once.
      hangups_.cancel();
      engine_->Stop();
      http_->Stop();
    });
    AwaitHangup();
    asio::co_spawn(context_, http_->Serve(), Rethrow);
    asio::co_spawn(context_, engine_->Run(), Rethrow);

    spdlog::info("oncelog {} keeps its log in {}", ONCELOG_VERSION,
                 embedded ? config_.data : log::DescribePostgres(config_.postgres).value_or(""));
    spdlog::info("the console is at {}/", http_->url());
    fmt::print("listening on {}\n", http_->url());
    static_cast<void>(std::fflush(stdout));
    context_.run();
    return {};
  }

 private:
  // Their links lead to this server's own address, unless they have another.
  std::vector<service::Recipient> Recipients(const Config& config) const {
    std::vector<service::Recipient> recipients = config.recipients;
    for (service::Recipient& recipient : recipients) {
      if (recipient.console_url.empty()) recipient.console_url = http_->url();
    }
    return recipients;
  }

  Result<service::Caller> Holder(std::string_view authorization) const {
    const std::shared_lock lock(tokens_mutex_);
    return Identify(tokens_, authorization);
  }

  Result<void> Screen(const Request& request) const {
    const std::shared_lock lock(tokens_mutex_);
    if (!tokens_.empty() && !IsPublic(request)) {
      if (const auto caller = Identify(tokens_, request.authorization); !caller)
        return Fail(caller);
    }
    return ScreenRequest(request, !tokens_.empty());
  }

  // On the connection's thread.
  asio::awaitable<Response> Handle(Request& request) {
    const service::Route* route = request.method == "POST" ? RouteOf(*engine_, request) : nullptr;
    if (route != nullptr && route->access.any_thread) {
      if (auto caller = Holder(request.authorization))
        return Dispatch(*engine_, std::move(*caller), request);
    }
    return OnEnginesThread(
        HandleThere(request, request.method == "GET" || (route != nullptr && route->access.waits)));
  }

  template <class T>
  asio::awaitable<T> OnEnginesThread(asio::awaitable<T> work) {
    if (context_.get_executor().running_in_this_thread()) return work;
    return asio::co_spawn(context_, std::move(work), asio::use_awaitable);
  }

  asio::awaitable<Response> HandleThere(Request& request, bool waits) {
    if (IsPublic(request)) co_return co_await Dispatch(*engine_, kNobody, request);
    const Result<service::Caller> caller = Holder(request.authorization);
    if (!caller) co_return Problem(caller.error());
    if (!waits) co_return co_await Dispatch(*engine_, *caller, request);
    // It can wait for a long time, and its token may be taken away meanwhile.
    const std::function<bool()> holds = [this, was = *caller,
                                         authorization = request.authorization] {
      const auto now = Holder(authorization);
      return now && *now == was;
    };
    request.wanted = [holds, connected = std::move(request.wanted)] {
      return holds() && connected();
    };
    Response response = co_await Dispatch(*engine_, *caller, request);
    if (!holds())
      co_return Problem({Code::kUnauthorized, "the token was changed or removed meanwhile"});
    if (response.more) {
      response.more = [this, holds, more = std::move(response.more)] {
        return OnEnginesThread(MoreWhile(holds, more));
      };
    }
    co_return response;
  }

  static asio::awaitable<std::optional<std::string>> MoreWhile(
      const std::function<bool()>& holds, const decltype(Response::more)& more) {
    std::optional<std::string> piece = co_await more();
    if (!holds()) piece.reset();
    co_return piece;
  }

  void AwaitHangup() {
    hangups_.async_wait([this](boost::system::error_code error, int) {
      if (error || engine_->stopping()) return;
      const Result<void> reloaded = Reload();
      reloaded ? spdlog::info(
                     "reloaded the configuration: tokens, tools, prices, masks, retention, "
                     "notifications and "
                     "certificates")
               : spdlog::error("the configuration was not reloaded: {}", reloaded.error().message);
      AwaitHangup();
    });
  }

  // All or nothing.
  Result<void> Reload() {
    if (config_.file.empty())
      return Fail(Code::kInvalid, "the server was started without --config");
    Result<Config> next = LoadConfig(config_.file);
    if (!next) return Fail(next);
    // A file that is caught half written must not open the server to everyone.
    if (next->tokens.empty() && !tokens_.empty())
      return Fail(Code::kInvalid, "it has no tokens; doing without them needs a restart");
    if (!next->tls != !config_.tls)
      return Fail(Code::kInvalid, "turning TLS on or off needs a restart");
    std::unique_lock lock(tokens_mutex_);
    tokens_ = std::move(next->tokens);
    lock.unlock();
    http_->SetTls(next->tls);
    engine_->Reconfigure(std::move(next->tools));
    ConfigureRetention(*engine_, next->retention);
    ConfigureSecrets(*engine_, next->secrets);
    engine_->parts().Get<prices::LivePrices>().Set(next->prices);
    ConfigureNotify(*engine_, Recipients(*next));
    return {};
  }

  static inline const service::Caller kNobody{.name = "", .scopes = 0, .prefix = ""};

  const Config config_;  // As it was at the start.
  mutable std::shared_mutex tokens_mutex_;
  Tokens tokens_;
  const std::shared_ptr<MemoryQuota> quota_ = std::make_shared<MemoryQuota>(config_.request_bytes);
  asio::io_context context_{1};
  asio::signal_set hangups_{context_, SIGHUP};
  std::unique_ptr<HttpServer> http_;
  std::unique_ptr<service::Engine> engine_;
};

}  // namespace

void LogToStandardError() {
  spdlog::set_default_logger(spdlog::stderr_color_mt("oncelog"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %^%l%$ %v", spdlog::pattern_time_type::utc);
}

Result<void> Serve(Config config, bool reindex) {
  RaiseFileLimit();
  // A log reader that has gone must not end the server.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  return Server(std::move(config)).Run(reindex);
}

}  // namespace oncelog::server
