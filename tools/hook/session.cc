#include "tools/hook/session.h"

#include "base/text.h"

namespace oncelog::hook {
namespace {

using client::ActionOf;

// These only read, or lead to tool uses that are recorded themselves.
constexpr auto kReads = std::to_array<std::string_view>({
    "Agent",
    "AskUserQuestion",
    "EnterPlanMode",
    "ExitPlanMode",
    "Glob",
    "Grep",
    "LSP",
    "ListAgents",
    "ListMcpResourcesTool",
    "Read",
    "ReadMcpResourceTool",
    "Skill",
    "StructuredOutput",
    "Task",
    "TaskGet",
    "TaskList",
    "TaskOutput",
    "TodoWrite",
    "ToolSearch",
    "WebFetch",
    "WebSearch",
});
// Time for Claude Code to write what has just happened to its file.
constexpr Millis kWritingMs = 500;
constexpr const char* kCutOff = "It was cut off before Claude Code said what came of it.";

std::string ProjectOf(json::Value event) {
  const std::string given = client::FromEnvironment("CLAUDE_PROJECT_DIR");
  return given.empty() ? event["cwd"].String() : given;
}

// A command is the same under another description or time-out.
std::string InputOf(json::Value tool, json::Value input) {
  if (tool.is("Bash")) return json::ObjectOf("command", input["command"]);
  return std::string(input ? input.text() : "{}");
}

// Whether the error is the tool's last word. A command that timed out or got a signal, and a
// server's tool, may have been stopped halfway.
bool IsFinal(const json::Object& failure) {
  const std::string tool = failure["tool_name"].String();
  if (failure["is_interrupt"].is_true() || tool.starts_with("mcp__")) return false;
  if (tool != "Bash") return true;
  constexpr std::string_view kExit = "Exit code ";
  const std::string error = failure["error"].String();
  const std::string first = error.substr(0, error.find('\n'));
  return first.starts_with(kExit) && IsOwnExit(first.substr(kExit.size()));
}

}  // namespace

std::string RunOf(json::Value event) {
  return std::string(kRunPrefix) + event["session_id"].String();
}

bool Session::Options::OnlyReads(json::Value tool) const {
  const std::string name = tool.String();
  return std::ranges::count(kReads, name) > 0 || std::ranges::count(reads, name) > 0;
}

Session::Session(const Options& options, json::Value first_event)
    : options_(options),
      run_(RunOf(first_event)),
      project_(ProjectOf(first_event)),
      ledger_(options.api.url(), run_, "claude-code"),
      neighbours_(options.api.url(), project_),
      history_(options.api.url(), first_event["transcript_path"].String()) {
  json::Writer data;
  data.BeginObject().Name("labels");
  data.Flat("source", "claude-code", "project", project_, "parent",
            "claude-code-" + first_event["session_id"].String());
  ledger_.Append("run.configured", data.EndObject().Finish());
}

std::string Session::Handle(json::Value given) {
  const json::Object event(given);
  const json::Value name = event["hook_event_name"];
  const std::string id = event["tool_use_id"].String();
  if (event["agent_id"]) history_.Watch(event["agent_id"]);
  ReadHistory();
  if (name.is("SessionStart")) return Begin();
  if (name.is("PreToolUse")) return Verdict(event);
  if (name.is("Stop")) return EndTurn(event["background_tasks"]);
  verdicts_.erase(id);
  if (name.is("PostToolUse")) Succeed(event);
  if (name.is("PostToolUseFailure"))
    Report(id, IsFinal(event) ? "failed" : "unknown", {}, Truncated(event["error"].String(), kMiB));
  if (name.is("PostToolBatch")) EndBatch(event["tool_calls"]);
  ended_ = name.is("SessionEnd");
  return kNoVerdict;
}

std::string Session::Begin() {
  const Result<std::vector<Held>> found = neighbours_.Doubts();
  if (!found) {
    return Notice(fmt::format("oncelog: only reads will run until this is mended: {}",
                              found.error().message));
  }
  std::vector<Held> doubts;
  for (const Held& call : *found) {
    if (call.run != run_) elsewhere_[ActionOf(call["tool"], call["input"])] = call;
    if (call["state"].is("maybe_done")) doubts.push_back(call);
  }
  return DoubtsFound(options_.api, doubts);
}

std::string Session::Verdict(const json::Object& event) {
  const std::string id = event["tool_use_id"].String();
  const std::string input = InputOf(event["tool_name"], event["tool_input"]);
  const std::string action = ActionOf(event["tool_name"], json::Value(input));
  if (const auto given = verdicts_.find(id);
      given != verdicts_.end() && given->second.first == action)
    return given->second.second;
  std::string verdict = Ask(event, input, action);
  // The user is shown nothing of a sub-agent's hooks, and its parent must hear why it stopped.
  if (const json::Object parts{json::Value(verdict)}; event["agent_id"] && parts["systemMessage"]) {
    unshown_ += (unshown_.empty() ? "" : "\n") + parts["systemMessage"].String();
    verdict = json::ObjectOf("hookSpecificOutput", parts["hookSpecificOutput"]);
  }
  verdicts_[id] = {action, verdict};
  return verdict;
}

std::string Session::Ask(const json::Object& event, const std::string& input,
                         const std::string& action) {
  const json::Value tool = event["tool_name"];
  const std::string id = event["tool_use_id"].String();
  const bool reads = options_.OnlyReads(tool);
  // A model that asks again for what it was just given means a second call.
  DeliverIf([&](const Use& use) { return use.action == action; });
  if (std::string denial = reads ? "" : CheckNeighbours(tool, action); !denial.empty())
    return denial;

  const std::string meta = json::ObjectOf("use_id", id, "agent_id",
                                          json::OnlyIf(bool(event["agent_id"]), event["agent_id"]));
  const auto original = originals_.find(action);
  client::Ledger::Wish wish{
      .tool = tool,
      .input = json::Value(original != originals_.end() ? original->second : input),
      .repeat = reads ? "safe" : "",
      .meta = json::Value(meta),
      .outage_ms = reads ? 0 : client::Ledger::kOutageMs};
  Result<client::Permit> call = ledger_.Ask(wish);
  // What is safe needs neither an earlier result nor its turn.
  if (call && !(*call)["execute"].is_true() && (*call)["repeat"].is("safe") &&
      !(*call)["state"].is("cancelled") &&
      ((*call)["next"].is("use_outcome") || (*call)["next"].is("wait_tool"))) {
    if ((*call)["next"].is("use_outcome")) ledger_.Deliver((*call)["call"]);
    wish.adopt = (*call)["next"].is("use_outcome");
    call = ledger_.Ask(wish);
  }
  if (!call) return reads && client::MayPass(call.error()) ? kNoVerdict : Unrecorded(call.error());

  const client::Permit& permit = *call;
  const bool runs = permit["execute"].is_true();
  if (const std::string approved = ActionOf(tool, permit["input"]); runs && approved != action) {
    // A hook cannot prove that the tool would get another input than the model's.
    ledger_.Report(permit, "not_done", "", "The model has yet to ask for the approved input.");
    if (original != originals_.end()) originals_.erase(original);
    originals_[approved] = input;
    return Changed(permit["input"]);
  }
  if (runs || permit["next"].is("use_outcome")) {
    uses_[id] = {action, permit, bool(event["agent_id"]), runs};
    originals_.erase(action);
  }
  return runs ? kNoVerdict : NotRun(options_.api, {run_, permit.view});
}

std::string Session::CheckNeighbours(json::Value tool, const std::string& action) {
  const auto doubts = client::Persistently([&] { return neighbours_.Doubts(tool.String(), run_); },
                                           client::Ledger::kOutageMs, client::MayPass);
  if (!doubts) return Unrecorded(doubts.error());
  for (const Held& call : *doubts) {
    if (ActionOf(tool, call["input"]) == action)
      return NotRun(options_.api, elsewhere_[action] = call);
  }
  // It has been settled since, and the model must hear if it happened.
  const auto known = elsewhere_.find(action);
  if (known == elsewhere_.end()) return "";
  const Result<Held> now = neighbours_.Reread(known->second);
  if (!now && client::MayPass(now.error())) return Unrecorded(now.error());
  elsewhere_.erase(known);
  const bool happened = now && ((*now)["state"].is("done") || (*now)["state"].is("abandoned"));
  return happened ? NotRun(options_.api, *now) : "";
}

void Session::Succeed(const json::Object& event) {
  const std::string id = event["tool_use_id"].String();
  const json::Value input = event["tool_input"];
  if (event["tool_name"].is("TaskStop")) {
    const std::string task = input[input["task_id"] ? "task_id" : "shell_id"].String();
    for (const std::string& stopped : Running([&](const Use& use) { return use.task == task; }))
      StopTask(stopped);
  }
  const json::Value task = event["tool_response"]["backgroundTaskId"];
  const auto found = uses_.find(id);
  if (!task || found == uses_.end()) return Report(id, "done", event["tool_response"], "");
  found->second.task = task.String();
  found->second.detached = input["run_in_background"].is_true();
}

// Permissions are checked after PreToolUse, and only this hook follows a denial.
void Session::EndBatch(json::Value uses) {
  std::vector<std::string> unreported;
  for (const json::Value use : uses.Items()) {
    const std::string id = use["tool_use_id"].String();
    verdicts_.erase(id);
    const auto found = uses_.find(id);
    if (found != uses_.end() && found->second.running && found->second.task.empty())
      unreported.push_back(id);
  }
  if (unreported.empty()) return;
  client::Sleep(kWritingMs);
  ReadHistory();
  for (const std::string& id : unreported)
    Report(id, "not_done", {}, "Claude Code did not permit it.");
}

std::string Session::EndTurn(json::Value tasks) {
  const std::vector<json::Value> going_on = tasks.Items();
  const auto has_ended = [&](const Use& use) {
    return tasks && !use.task.empty() && std::ranges::none_of(going_on, [&](json::Value task) {
             return task["id"].is(use.task);
           });
  };
  if (!Running(has_ended).empty()) client::Sleep(kWritingMs);
  ReadHistory();
  for (const std::string& id : Running(has_ended))
    Report(id, "done", {}, "It has ended in the background. Its status is not known.");
  // A sub-agent may go on in the background too.
  const auto is_lost = [](const Use& use) { return !use.of_agent && use.task.empty(); };
  for (const std::string& id : Running(is_lost)) Report(id, "unknown", {}, kCutOff);
  DeliverIf([&](const Use& use) { return !use.of_agent || going_on.empty(); });
  verdicts_.clear();
  import_at_ = After(kWritingMs);
  return unshown_.empty() ? kNoVerdict : Notice(std::exchange(unshown_, {}));
}

// What was started in the background on purpose, such as a server, is meant to be stopped.
void Session::StopTask(const std::string& id) {
  if (const auto found = uses_.find(id); found != uses_.end() && !found->second.task.empty())
    Report(id, found->second.detached ? "failed" : "unknown", {},
           "It was stopped in the background.");
}

void Session::Report(const std::string& id, std::string_view outcome, json::Value value,
                     std::string_view content) {
  const auto found = uses_.find(id);
  if (found == uses_.end() || !found->second.running) return;
  Use& use = found->second;
  if (outcome == "not_done" && use.started) {
    outcome = "unknown";
    content = "It started, and no hook said what came of it.";
  }
  // Nobody need settle a read, and the history has what it read.
  const bool safe = use.call["repeat"].is("safe");
  if (safe && outcome == "unknown") outcome = "failed";
  ledger_.Report(use.call, outcome, safe ? "" : std::string(value.text()), content);
  use.running = false;
  if (outcome != "done" && outcome != "failed") uses_.erase(found);
}

void Session::ReadHistory() {
  using enum History::Sighting::Kind;
  for (const auto& [id, kind] : history_.Read()) {
    if (kind != kStarted) verdicts_.erase(id);
    const auto found = uses_.find(id);
    if (found == uses_.end()) continue;
    Use& use = found->second;
    use.started |= kind == kStarted;
    if (kind == kStopped) {
      StopTask(id);
    } else if (!use.task.empty() && (kind == kCompleted || kind == kFailed)) {
      Report(id, kind == kCompleted ? "done" : "failed", {}, "It has ended in the background.");
    } else if (use.running && (kind == kDenied || kind == kInterrupted)) {
      // No hook follows an interruption, or a refusal that ends the turn.
      kind == kDenied ? Report(id, "not_done", {}, "It was not permitted.")
                      : Report(id, "unknown", {}, "It was interrupted.");
    } else if ((kind == kAnswered || kind == kDenied) && !use.running && !use.of_agent) {
      // A resumed session will show the model this result. A sub-agent would be begun anew.
      ledger_.Deliver(use.call["call"]);
      uses_.erase(found);
    }
  }
}

void Session::DeliverIf(const std::function<bool(const Use&)>& due) {
  std::erase_if(uses_, [&](const auto& held) {
    if (held.second.running || !due(held.second)) return false;
    ledger_.Deliver(held.second.call["call"]);
    return true;
  });
}

std::vector<std::string> Session::Running(const std::function<bool(const Use&)>& wanted) const {
  std::vector<std::string> ids;
  for (const auto& [id, use] : uses_) {
    if (use.running && wanted(use)) ids.push_back(id);
  }
  return ids;
}

void Session::Tick() {
  if (!uses_.empty()) ReadHistory();
  if (import_at_ < After(0) && history_.Import()) import_at_ = Deadline::max();
  if (After(0) < keep_at_) return;
  ledger_.Keep();
  keep_at_ = After(client::Ledger::kKeepEveryMs);
}

void Session::End() {
  ReadHistory();
  for (const std::string& id : Running([](const Use&) { return true; })) {
    if (ended_) StopTask(id);
    Report(id, "unknown", {}, kCutOff);
  }
  ledger_.Release();
  if (ended_) client::Sleep(kWritingMs);
  history_.AwaitImport();
  history_.Import();
  history_.AwaitImport();
}

}  // namespace oncelog::hook
