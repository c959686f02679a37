#include "server/serve.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/signal_set.hpp>

#include "log/memory_log.h"
#include "log/rocks_log.h"
#include "server/routes.h"
#include "server/screen.h"
#include "service/service.h"

namespace oncelog::server {
namespace {

Result<std::unique_ptr<log::Log>> OpenLog(const Config& config, log::Observer observer) {
  if (config.data == kInMemory) return log::NewMemoryLog(std::move(observer));
  return log::OpenRocksLog({config.data, config.block_cache_bytes, std::move(observer)});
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

}  // namespace

void LogToStandardError() {
  spdlog::set_default_logger(spdlog::stderr_color_mt("oncelog"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %^%l%$ %v", spdlog::pattern_time_type::utc);
}

Result<void> Serve(const Config& config, bool reindex) {
  RaiseFileLimit();
  // A log reader that has gone must not end the server.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));

  asio::io_context context(1);
  std::unique_ptr<service::Service> service;
  // First, so that a wrong address leaves no new store behind.
  auto http = HttpServer::Listen(
      context, {config.listen, config.max_connections, config.request_bytes, ScreenRequest,
                [&](Request request) { return Dispatch(*service, std::move(request)); }});
  if (!http) return Fail(http);
  auto opened = service::Service::Open(
      {std::bind_front(OpenLog, std::cref(config)), config.tools, config.run_cache_bytes, reindex});
  if (!opened) return Fail(opened);
  service = std::move(*opened);

  asio::signal_set signals(context, SIGTERM, SIGINT);
  signals.async_wait([&](boost::system::error_code, int) {
    spdlog::info("stopping: finishing what is under way");
    signals.clear();  // A second signal ends the process at once.
    service->Stop();
    (*http)->Stop();
  });
  asio::co_spawn(context, (*http)->Serve(), Rethrow);
  asio::co_spawn(context, service->Watch(), Rethrow);
  spdlog::info("oncelog {} keeps its log in {}", ONCELOG_VERSION, config.data);
  fmt::print("listening on {}\n", (*http)->url());
  static_cast<void>(std::fflush(stdout));
  context.run();
  return {};
}

}  // namespace oncelog::server
