// What becomes of a tools/call, and of its task.
#include "tools/mcp/calls.h"
#include "tools/mcp/schema.h"

namespace oncelog::mcp {
namespace {

// How long another proxy may take to note that it has delivered a result.
constexpr Millis kDeliveryMs = 2'000;

bool IsNamed(const std::vector<std::string>& tools, const Permit& call) {
  return std::ranges::any_of(
      tools, [&](const std::string& tool) { return tool == "*" || call["tool"].is(tool); });
}

bool HasReply(const Permit& call) {
  return (call["state"].is("done") || call["state"].is("failed")) &&
         (call["value"]["mcp_result"] || call["value"]["mcp_error"]);
}

Millis AgeOf(const Permit& closed) { return closed["closed_ms_ago"].Integer().value_or(0); }

bool IsAnotherWindows(const Ledger& own, const Permit& call) {
  const json::Value view(call.view);
  return !own.Made(view) && client::IsAttended(view);
}

}  // namespace

void Calls::Serve(Request& request, const std::string& key, Action& action) {
  if (action.open && Continue(request, key, action)) return;
  if (server_.NeedsEntry(json::Value(request.text))) Describe(request);
  const Result<Permit> call = Ask(request, action);
  if (!call) return Answer(request, key, Explainer::Unrecorded(call.error().message));
  (*call)["execute"].is_true() ? Run(request, key, action, *call)
                               : Replay(request, key, action, *call);
}

Result<Permit> Calls::Ask(Request& request, Action& action) {
  const json::Object params(request["params"]);
  const json::Value input = params["arguments"] ? params["arguments"] : json::Value("{}");
  const std::string repeat = RepeatOf(request);
  const auto ask = [&] { return ledger_.Ask({params["name"], input, repeat}); };
  Result<Permit> call =
      action.owed.empty()
          ? ask()
          : ledger_.Ask(
                {.tool = params["name"], .input = input, .repeat = repeat, .id = action.owed});
  // Only adopting passes over how a number is spelled.
  if (!call && call.error().code == Code::kIdConflict) call = ask();
  // An equal call of another window has its turn first.
  while (call && IsAnotherWindows(ledger_, *call) && After(0) < request.in_time_until &&
         ((*call)["next"].is("wait_tool") || (HasReply(*call) && AgeOf(*call) < kDeliveryMs))) {
    if (Lock lock(mutex_); changed_.wait_until(
            lock, After(100), [&] { return request.cancelled || client_gone_ || server_gone_; }))
      return call;
    call = ask();
  }
  // A tool that can simply be asked again gets no earlier reply.
  if (!call || !(*call)["repeat"].is("safe") || !HasReply(*call)) return call;
  action.owed.clear();
  ledger_.Deliver((*call)["call"]);
  return ask();
}

bool Calls::Continue(Request& request, const std::string& key, Action& action) {
  // A person may take long to answer, and the call may have passed to another worker meanwhile.
  if (const Result<void> held = ledger_.Confirm(*action.open); !held) {
    if (held.error().code == Code::kFenced) {
      action.open.reset();
      return false;
    }
    Answer(request, key, Explainer::Unrecorded(held.error().message));
    return true;
  }
  const json::Object params(request["params"]);
  const json::Value interim(action.interim);
  if (TaskIn(interim).empty() && (params["inputResponses"] || params["requestState"])) {
    Run(request, key, action, Permit(*action.open));
    return true;
  }
  // The client has lost that result, and may have it again if it can still read it.
  const bool readable = interim["resultType"] || params["task"];
  Write(request, ResultFor(json::Value(request.text),
                           json::Value(readable ? action.interim : explain_.Open(*action.open))));
  return true;
}

void Calls::Replay(Request& request, const std::string& key, Action& action, const Permit& call) {
  if (!call["next"].is("use_outcome")) return Answer(request, key, explain_.Open(call));
  if (const json::Value error = call["value"]["mcp_error"]; error && call["state"].is("failed"))
    return Deliver(request, ErrorFor(request["id"], error), call, action);
  Lock lock(mutex_);
  const bool overtaken = last_run_ > After(-AgeOf(call)) && ledger_.Made(json::Value(call.view));
  lock.unlock();
  // A retry follows the client's time-out closely.
  const bool late = AgeOf(call) > 2 * options_.deliver_within_ms;
  const bool may_be_new = request.beside || overtaken || late || IsAnotherWindows(ledger_, call);
  Answer(request, key,
         may_be_new && HasReply(call) ? Explainer::Earlier(call)
                                      : Explainer::Closed(call, json::Value(Describe(request))),
         &call, &action);
}

void Calls::Run(Request& request, const std::string& key, Action& action, const Permit& permit) {
  action.owed = permit["call"].String();
  if (const Lock lock(mutex_); !permit["repeat"].is("safe")) last_run_ = After(0);
  const std::string entry = Listed(permit["tool"]);
  const std::optional<std::string> line = Exchange(
      request, Permitted(json::Value(request.text), permit), {permit["key"], json::Value(entry)});
  if (!request.sent) {
    if (!action.open) ledger_.Report(permit, "not_done", "");
    return Answer(request, key, Complaint("oncelog: the tool was not called: its server is gone."));
  }
  action.open.reset();
  if (!line) {
    const char* cause = "it was cancelled, or its server ended";
    ledger_.Report(permit, "unknown", "", cause);
    Answer(request, key,
           permit["repeat"].is("unsafe")
               ? explain_.Doubt(permit, cause)
               : Complaint("oncelog: the tool's server ended before it answered. It is safe to "
                           "call it again with the same arguments."));
    // An error after a cancellation may be no more than the tool's being stopped halfway.
    const auto late = [this, permit](const std::string& text) {
      const json::Object reply{json::Value(text)};
      if (OutcomeOf(reply) == "done" && TaskIn(reply["result"]).empty()) Record(permit, reply);
    };
    Lock lock(mutex_);
    request.on_late_reply = late;
    const std::optional<std::string> meanwhile = request.reply;
    lock.unlock();
    if (meanwhile) late(*meanwhile);
    return;
  }

  const json::Object reply{json::Value(*line)};
  const std::string task = TaskIn(reply["result"]);
  if (!task.empty() || reply["result"]["resultType"].is("input_required")) {
    action.open = permit;
    action.interim = reply["result"].text();
    if (const Lock lock(mutex_); !task.empty()) tasks_[task] = {key, permit};
    return Write(request, *line);
  }
  if (const std::string outcome = Record(permit, reply); outcome != "unknown") {
    return outcome == "not_done" || IsTurnedDown(permit, reply["result"])
               ? Write(request, *line)
               : Deliver(request, *line, permit, action);
  }
  // The model needs a tool's own error, to do better. Only an equal call meets the doubt.
  const bool passed_on = OutcomeOf(reply) == "failed" && !IsNamed(options_.unknown_errors, permit);
  permit["repeat"].is("unsafe") && !passed_on
      ? Answer(request, key, explain_.Doubt(permit, WordsOf(reply)))
      : Write(request, *line);
}

std::string Calls::Record(const Permit& permit, const json::Object& reply) {
  std::string outcome(OutcomeOf(reply));
  // A tool can act and then fail, as on a time-out of its own.
  const bool harmless =
      permit["repeat"].is("safe") || IsTurnedAway(reply) || IsNamed(options_.final_errors, permit);
  if (outcome == "failed" && (!harmless || IsNamed(options_.unknown_errors, permit)))
    outcome = "unknown";
  // That this attempt did nothing says nothing of the one before it.
  if (outcome == "failed" && permit["began_in_doubt"].is_true() && !permit["repeat"].is("safe"))
    outcome = "not_done";
  ledger_.Report(permit, outcome, server_.WithoutSecrets(ValueOf(reply)));
  return outcome;
}

bool Calls::IsTurnedDown(const Permit& permit, json::Value result) {
  return result && !result["isError"].is_true() &&
         IsAccepted(json::Value(Listed(permit["tool"])), result["structuredContent"]) ==
             Accepted::kNo;
}

void Calls::Answer(Request& request, const std::string& key, const std::string& result,
                   const Permit* closed, Action* action) {
  const json::Value asked(request.text);
  if (!asked["params"]["task"]) {
    const std::string line = ResultFor(asked, json::Value(result));
    return closed != nullptr ? Deliver(request, line, *closed, *action) : Write(request, line);
  }
  // Revision 2025-11-25: a client that asked for a task takes nothing else.
  const std::string id = "oncelog-" + client::NewId();
  const Millis now = Clock().Now();
  {
    const Lock lock(mutex_);
    std::erase_if(tasks_, [&](const auto& held) {
      return !held.second.result.empty() && held.second.made_at + kOwnTaskMs < now;
    });
    tasks_[id] = {key, closed != nullptr ? *closed : Permit(), OfTask(json::Value(result), id),
                  false, now};
  }
  // Every task must begin as working.
  const std::string task = OwnTask(id, now, "working");
  Write(request, ResultFor(asked, json::Value(json::ObjectOf("task", json::Value(task)))));
}

// Adds our own tasks to the server's first page, if there are any.
bool Calls::ListTasks(json::Value reply) {
  if (!reply["result"]) return false;
  std::vector<json::Value> all = reply["result"]["tasks"].Items();
  std::vector<std::string> own;
  Lock lock(mutex_);
  for (const auto& [id, task] : tasks_) {
    if (!task.result.empty()) own.push_back(OwnTask(id, task.made_at, "completed"));
  }
  lock.unlock();
  if (own.empty()) return false;
  for (const std::string& task : own) all.emplace_back(task);
  const std::string result =
      With(reply["result"], "tasks", json::Value(json::Writer().Add(all).Finish()));
  client_.Write(With(reply, "result", json::Value(result)));
  return true;
}

void Calls::FollowTask(Request& request, const std::string& id) {
  Lock lock(mutex_);
  const Task task = tasks_.contains(id) ? tasks_[id] : Task();
  lock.unlock();
  if (task.result.empty()) {
    if (const auto line = Exchange(request, request.text)) FinishTask(request, id, *line);
    return;
  }
  if (request["method"].is("tasks/cancel"))
    return Write(request, ErrorFor(request["id"], kInvalidParameters, "the task is completed"));
  const bool whole = request["method"].is("tasks/result");
  const std::string line =
      ResultFor(json::Value(request.text),
                json::Value(whole ? task.result : OwnTask(id, task.made_at, "completed")));
  if (!whole || task.permit.view.empty()) return Write(request, line);
  InTurn(task.action, TicketFor(task.action),
         [&](Action& action) { Deliver(request, line, task.permit, action); });
}

// `line` is the server's word on the task, which may or may not end it.
void Calls::FinishTask(Request& request, const std::string& id, const std::string& line) {
  const json::Value message(line);
  const json::Value state = message["params"] ? message["params"] : message["result"];
  const bool whole = request["method"].is("tasks/result");
  const bool has_result = whole || (state["status"].is("completed") && state["result"]);
  const bool lost = state["status"].is("failed") || state["status"].is("cancelled") ||
                    (request["method"].is("tasks/get") && message["error"]) ||
                    (request["method"].is("tasks/cancel") && message["result"]);
  Lock lock(mutex_);
  const std::string key = tasks_.contains(id) ? tasks_[id].action : "";
  lock.unlock();
  if (key.empty() || (!has_result && !lost)) return Write(request, line);

  InTurn(key, TicketFor(key), [&](Action& action) {
    lock.lock();
    auto held = tasks_.extract(id);
    // After a doubt, tasks/result may still bring the outcome.
    if (held && !has_result) tasks_[id] = {key, held.mapped().permit, "", true};
    lock.unlock();
    if (!held || (held.mapped().doubted && !has_result)) return Write(request, line);
    const Permit& permit = held.mapped().permit;
    if (action.open && TaskIn(json::Value(action.interim)) == id) action.open.reset();
    const json::Object reply(whole ? message : state);
    if (!has_result || OutcomeOf(reply) == "unknown" || reply["error"]) {
      if (!held.mapped().doubted)
        ledger_.Report(permit, "unknown", "", "Its task failed, was cancelled, or was forgotten.");
      return Write(request, line);
    }
    const std::string outcome = Record(permit, reply);
    outcome == "unknown" || outcome == "not_done" || IsTurnedDown(permit, reply["result"])
        ? Write(request, line)
        : Deliver(request, line, permit, action);
  });
}

std::string Calls::RepeatOf(const Request& request) {
  const json::Value tool = request["params"]["name"];
  for (const std::string& given : options_.repeats) {
    const std::size_t equals = given.rfind('=');
    if (tool.is(given.substr(0, equals))) return given.substr(equals + 1);
  }
  const std::string entry = options_.trust ? Describe(request) : "";
  const json::Object hints{json::Value(entry)["annotations"]};
  return hints["readOnlyHint"].is_true() || hints["idempotentHint"].is_true() ? "safe" : "";
}

std::string Calls::Listed(json::Value name) {
  const Lock lock(mutex_);
  const auto found = tools_.find(name.String());
  return found != tools_.end() ? found->second : "";
}

// The tool's entry. A client may have the list from an earlier session, and then we ask for it.
std::string Calls::Describe(const Request& request) {
  const json::Object params(request["params"]);
  const Deadline deadline = After(5'000);
  for (std::string cursor = "null"; Listed(params["name"]).empty() && After(0) < deadline;) {
    const std::string id = json::Quoted("oncelog-" + client::NewId());
    const std::string asking =
        ListingFor(json::Value(request.text), json::Value(id), json::Value(cursor));
    Lock lock(mutex_);
    const std::shared_ptr<Request> listing = requests_[id] = Admit(json::Value(asking));
    listings_.insert(id);
    lock.unlock();
    const std::optional<std::string> reply = Exchange(*listing, listing->text, {}, deadline);
    if (!reply) break;
    lock.lock();
    requests_.erase(id);
    cursor = json::Value(*reply)["result"]["nextCursor"].text();
    if (!json::Value(cursor)) break;
  }
  return Listed(params["name"]);
}

}  // namespace oncelog::mcp
