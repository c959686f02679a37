#pragma once

#include "tools/hook/history.h"
#include "tools/hook/neighbours.h"

namespace oncelog::hook {

// The run that holds the calls of that event's session.
std::string RunOf(json::Value event);

// Makes one call of the hooks around a tool: PreToolUse asks, and a later one reports. For one
// thread.
class Session {
 public:
  struct Options {
    const client::Api& api;
    const std::vector<std::string>& reads;
    bool OnlyReads(json::Value tool) const;
  };

  Session(const Options& options, json::Value first_event);

  // Returns the hook's reply.
  std::string Handle(json::Value event);
  // Call it several times a second.
  void Tick();
  bool has_ended() const { return ended_; }
  // What has not reported is then in doubt.
  void End();

 private:
  // A tool use, until its call is delivered or is left open.
  struct Use {
    std::string action;
    client::Permit call;
    bool of_agent = false;
    bool running = false;  // It has permission, and nothing is reported yet. Else it is closed.
    bool started = false;
  };
  using Uses = std::map<std::string, Use>;  // By id.

  std::string Begin();
  std::string Ask(const json::Object& event);
  // A denial, if another session has an equal call that may have happened. Else empty.
  std::string CheckNeighbours(json::Value tool, const std::string& action);
  void Report(const std::string& id, std::string_view outcome, json::Value value,
              std::string_view content);
  void ReadHistory();
  void DeliverIf(const std::function<bool(const std::string& id, const Use&)>& due);
  void LoseIf(const std::function<bool(const Use&)>& over);

  const Options& options_;
  const std::string run_;
  const std::string project_;
  client::Ledger ledger_;
  Neighbours neighbours_;
  History history_;
  Uses uses_;
  // By action: other sessions' doubts, and the inputs that an approver has replaced with it.
  std::map<std::string, Held> elsewhere_;
  std::map<std::string, std::string> originals_;
  Deadline keep_at_ = After(client::Ledger::kKeepEveryMs);
  Deadline import_at_ = Deadline::max();
  bool ended_ = false;
};

}  // namespace oncelog::hook
