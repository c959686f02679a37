// The proxy's life: reaching the server, relaying both ways, and ending.
#include <csignal>
#include <semaphore>

#include "base/text.h"
#include "tools/mcp/calls.h"

namespace oncelog::mcp {
namespace {

// Passes on what `take` leaves: as it came, unless it was a batch with some of ours.
void Relay(const std::string& line, json::Value message, auto& to,
           const std::function<bool(json::Value)>& take) {
  std::vector<json::Value> left = message.is_array() ? message.Items() : std::vector{message};
  if (std::erase_if(left, take) == 0) return void(to.Write(line));
  for (const json::Value one : left) {
    // Alone, a list would be a batch, with calls that nobody has looked at.
    if (!one.is_array()) to.Write(std::string(one.text()));
  }
}

void RelayClient(Wire& client, Upstream& server, Calls& calls) {
  while (const std::optional<std::string> line = client.Read()) {
    if (IsBlank(*line)) continue;
    const Result<std::string> text = json::Parse(WithoutByteOrderMark(*line), kMessageDepthMax);
    if (text) {
      Relay(*line, json::Value(*text), server, std::bind_front(&Calls::FromClient, &calls));
    } else {
      // A server that is less strict might find a call in it.
      client.Write(ErrorFor({}, kParseError, "oncelog: " + text.error().message));
    }
  }
  calls.ClientGone();
}

void RelayServer(Wire& client, Calls& calls, const std::string& line) {
  const std::string text = json::Parse(line, kMessageDepthMax).value_or("null");
  Relay(line, json::Value(text), client, std::bind_front(&Calls::FromServer, &calls));
}

}  // namespace

Result<int> Proxy(const client::Api& api, const Options& options) {
  for (const std::string& server : api.servers()) {
    if (auto url = ParseUrl(server); !url) return Fail(url);
  }
  const auto reached = options.upstream.empty() ? StartProgram(options.command)
                                                : ReachOverHttp(options.upstream, options.headers);
  if (!reached) return Fail(reached);
  Upstream& server = **reached;
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  sigset_t stops;
  sigemptyset(&stops);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&stops, signal);
  pthread_sigmask(SIG_BLOCK, &stops, nullptr);

  Wire client(STDIN_FILENO, STDOUT_FILENO);
  Ledger ledger(api.url(), options.run, "mcp");
  Calls calls(api, options, ledger, client, server);
  std::counting_semaphore<> ending(0);
  server.Listen({[&](const std::string& line) { RelayServer(client, calls, line); },
                 [&] { calls.ServerGone(); }},
                [&] { ending.release(); });
  const auto start = [&](auto work) {
    std::thread([&ending, work] {
      work();
      ending.release();
    }).detach();
  };
  start([&] {
    RelayClient(client, server, calls);
    // A call that finishes now is done, where it would have been in doubt.
    calls.Drain(After(options.deliver_within_ms));
  });
  start([&] {
    int signal = 0;
    sigwait(&stops, &signal);
    calls.ClientGone();
    server.Interrupt();
  });
  start([&] {
    for (;; client::Sleep(Ledger::kKeepEveryMs)) ledger.Keep();
  });
  ending.acquire();

  const int status = server.End();
  calls.Drain(After(4 * kEndingMs));
  ledger.Release();
  // Threads are still blocked in their reads, and nothing that they use may be destroyed.
  std::_Exit(status);
}

}  // namespace oncelog::mcp
