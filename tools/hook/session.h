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
    bool detached = false;  // The model asked for it to run in the background.
    std::string task = {};  // Once it does, asked for or not.
  };
  using Uses = std::map<std::string, Use>;  // By id.

  std::string Begin();
  // The same for a use that is asked about twice, as when the hook is in two files of settings.
  std::string Verdict(const json::Object& event);
  std::string Ask(const json::Object& event, const std::string& input, const std::string& action);
  // A denial, if another session has an equal call that may have happened. Else empty.
  std::string CheckNeighbours(json::Value tool, const std::string& action);
  void Succeed(const json::Object& event);
  void EndBatch(json::Value uses);
  std::string EndTurn(json::Value tasks);
  void StopTask(const std::string& id);
  void Report(const std::string& id, std::string_view outcome, json::Value value,
              std::string_view content);
  void ReadHistory();
  void DeliverIf(const std::function<bool(const Use&)>& due);
  std::vector<std::string> Running(const std::function<bool(const Use&)>& wanted) const;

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
  std::map<std::string, std::pair<std::string, std::string>> verdicts_;  // By id, with the action.
  std::string unshown_;  // What the user is yet to hear of sub-agents' uses.
  Deadline keep_at_ = After(client::Ledger::kKeepEveryMs);
  Deadline import_at_ = Deadline::max();
  bool ended_ = false;
};

}  // namespace oncelog::hook
