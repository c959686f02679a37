#pragma once

#include <condition_variable>
#include <map>
#include <set>

#include "tools/mcp/mcp.h"
#include "tools/mcp/messages.h"
#include "tools/mcp/upstream.h"
#include "tools/mcp/wire.h"

namespace oncelog::mcp {

// Records each tools/call, and follows the tasks that come of it. Each such request has a thread,
// and equal calls take turns. Thread-safe. It must never be destroyed.
class Calls {
 public:
  Calls(const client::Api& api, const Options& options, Ledger& ledger, Wire& mcp_client,
        Upstream& server)
      : options_(options),
        explain_(api, options.run),
        ledger_(ledger),
        client_(mcp_client),
        server_(server) {}

  // Each is shown every message, and returns whether it has taken it. Else it is to be relayed.
  bool FromClient(json::Value message);
  bool FromServer(json::Value message);

  void ClientGone();
  void ServerGone();
  // Waits until no request is being served.
  void Drain(Deadline deadline);

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Request {
    const std::string text;
    const Deadline in_time_until;
    bool beside = false;  // It came while the client still waited for an equal one.
    bool cancelled = false;
    bool sent = false;
    bool answered = false;
    std::optional<std::string> reply = {};
    // Set once nobody waits for the reply.
    std::function<void(const std::string&)> on_late_reply = nullptr;
    json::Value operator[](std::string_view name) const { return json::Value(text)[name]; }
    bool HoldsItsId() const { return (sent && !reply) || (!answered && !cancelled); }
  };

  // A tool with an input. All but the tickets and `latest` belong to the request whose turn it is.
  struct Action {
    std::uint64_t tickets = 0;
    std::uint64_t serving = 0;
    std::weak_ptr<Request> latest;
    // The call whose outcome our client is owed, even if another window has taken that meanwhile.
    std::string owed;
    // A call that has had a result which is not final, and that result.
    std::optional<Permit> open;
    std::string interim;
  };

  struct Task {
    std::string action;
    Permit permit;
    std::string result = {};  // If it is ours, made to carry this.
    bool doubted = false;
    Millis made_at = 0;
  };

  std::shared_ptr<Request> Admit(json::Value message);
  void Spawn(const std::shared_ptr<Request>& request, std::function<void()> serve);
  void InTurn(const std::string& key, std::uint64_t ticket,
              const std::function<void(Action&)>& work);
  std::uint64_t TicketFor(const std::string& key);

  void Serve(Request& request, const std::string& key, Action& action);
  Result<Permit> Ask(Request& request, Action& action);
  // Whether it has dealt with the request, for a call that is open.
  bool Continue(Request& request, const std::string& key, Action& action);
  void Replay(Request& request, const std::string& key, Action& action, const Permit& call);
  void Run(Request& request, const std::string& key, Action& action, const Permit& permit);
  bool ListTasks(json::Value reply);
  void FollowTask(Request& request, const std::string& id);
  void FinishTask(Request& request, const std::string& id, const std::string& line);

  // Sends `line` in the request's name. Nothing if it is cancelled, or the server goes, first.
  std::optional<std::string> Exchange(Request& request, std::string line,
                                      const Upstream::About& about = {},
                                      Deadline deadline = Deadline::max());
  std::string Record(const Permit& permit, const json::Object& reply);
  // Answers with a result of our own. With `closed`, it is that call's.
  void Answer(Request& request, const std::string& key, const std::string& result,
              const Permit* closed = nullptr, Action* action = nullptr);
  void Deliver(Request& request, const std::string& line, const Permit& call, Action& action);
  void Write(Request& request, const std::string& line);
  bool IsTurnedDown(const Permit& permit, json::Value result);

  std::string RepeatOf(const Request& request);
  // The tool's entry, or nothing if the server has not listed it.
  std::string Listed(json::Value name);
  std::string Describe(const Request& request);

  const Options& options_;
  const Explainer explain_;
  Ledger& ledger_;
  Wire& client_;
  Upstream& server_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::shared_ptr<Request>> requests_;  // By id.
  std::set<std::string> listings_;                            // The ids of tools/list requests.
  std::set<std::string> task_listings_;       // Those of tasks/list, for a first page.
  std::map<std::string, std::string> tools_;  // By name, as replies to those have listed them.
  std::map<std::string, Action> actions_;
  std::map<std::string, Task> tasks_;
  std::size_t threads_ = 0;
  Deadline last_run_ = {};  // When a tool last began.
  bool client_gone_ = false;
  bool server_gone_ = false;
};

}  // namespace oncelog::mcp
