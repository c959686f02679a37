#include "tools/hook/session.h"

#include "base/hash.h"
#include "base/text.h"

namespace oncelog::hook {
namespace {

// These only read, or lead to tool uses that are recorded themselves.
constexpr auto kReads = std::to_array<std::string_view>({"Agent",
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
                                                         "WebSearch"});
// Time for Claude Code to write the end of a turn to its file.
constexpr Millis kWritingMs = 500;

std::string ProjectOf(json::Value event) {
  const std::string given = client::FromEnvironment("CLAUDE_PROJECT_DIR");
  return given.empty() ? event["cwd"].String() : given;
}

// A command is the same under another description or time-out.
std::string InputOf(json::Value tool, json::Value input) {
  if (tool.is("Bash")) return json::ObjectOf("command", input["command"]);
  return std::string(input ? input.text() : "{}");
}

std::string ActionOf(json::Value tool, json::Value input) {
  return ShortHex(
      Hasher().Text(tool.String()).Text(json::Canonical(input, json::kByValue)).Finish());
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
  const auto code =
      first.starts_with(kExit) ? ParseCount(first.substr(kExit.size())) : std::nullopt;
  return code && *code != 124 && *code <= 128;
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
  if (name.is("PreToolUse")) return Ask(event);
  if (name.is("PostToolUse")) Report(id, "done", event["tool_response"], "");
  if (name.is("PostToolUseFailure"))
    Report(id, IsFinal(event) ? "failed" : "unknown", {}, Truncated(event["error"].String(), kMiB));
  // Permissions are checked after PreToolUse, and only this hook follows a denial.
  for (const json::Value use : event["tool_calls"].Items())
    Report(use["tool_use_id"].String(), "not_done", {}, "Claude Code did not permit it.");
  if (name.is("Stop")) {
    // A sub-agent may go on in the background.
    LoseIf([](const Use& use) { return !use.of_agent; });
    const bool busy = !event["background_tasks"].Items().empty();
    DeliverIf([&](const std::string&, const Use& use) { return !use.of_agent || !busy; });
    import_at_ = After(kWritingMs);
  }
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

std::string Session::Ask(const json::Object& event) {
  const json::Value tool = event["tool_name"];
  const std::string id = event["tool_use_id"].String();
  const bool reads = options_.OnlyReads(tool);
  const std::string input = InputOf(tool, event["tool_input"]);
  const std::string action = ActionOf(tool, json::Value(input));
  // A model that asks again for what it was just given means a second call.
  DeliverIf([&](const std::string&, const Use& use) { return use.action == action; });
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
  const auto doubts =
      client::Retry([&] { return neighbours_.Doubts(tool.String()); },
                    [deadline = After(client::Ledger::kOutageMs)](const Error& error, int) {
                      client::Sleep(100);
                      return client::MayPass(error) && After(0) < deadline;
                    });
  if (!doubts) return Unrecorded(doubts.error());
  for (const Held& call : *doubts) {
    if (call.run != run_ && ActionOf(tool, call["input"]) == action)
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
  for (const History::Sighting& seen : history_.Read()) {
    const auto found = uses_.find(seen.use);
    if (found == uses_.end()) continue;
    if (seen.kind == History::Sighting::kStarted) {
      found->second.started = true;
      continue;
    }
    // No hook follows an interruption, or a refusal that ends the turn.
    if (found->second.started || seen.kind == History::Sighting::kDenied)
      Report(seen.use, "not_done", {}, "The user did not permit it.");
    // A resumed session will show the model this result. A sub-agent would be begun anew.
    DeliverIf(
        [&](const std::string& id, const Use& use) { return id == seen.use && !use.of_agent; });
  }
}

void Session::DeliverIf(const std::function<bool(const std::string&, const Use&)>& due) {
  std::erase_if(uses_, [&](const auto& held) {
    if (held.second.running || !due(held.first, held.second)) return false;
    ledger_.Deliver(held.second.call["call"]);
    return true;
  });
}

void Session::LoseIf(const std::function<bool(const Use&)>& over) {
  for (const auto& [id, use] : Uses(uses_)) {
    if (over(use))
      Report(id, "unknown", {}, "It was cut off before Claude Code said what came of it.");
  }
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
  LoseIf([](const Use&) { return true; });
  ledger_.Release();
  if (ended_) client::Sleep(kWritingMs);
  history_.AwaitImport();
  history_.Import();
  history_.AwaitImport();
}

}  // namespace oncelog::hook
