#include "tools/cli/calls.h"

#include <map>

namespace oncelog::cli {
namespace {

void PrintWait(const Api& api, const std::string& run, const json::Object& call) {
  const json::Object wait(call["wait"]);
  if (call["next"].is("wait_time")) fmt::print("      It sleeps until {}.\n", Shown(wait["until"]));
  if (!call["next"].is("wait_signal")) return;
  fmt::print("      It waits for the signal {}{}.\n      to send it: {}\n", Shown(wait["signal"]),
             wait["until"] ? ", until " + Shown(wait["until"]) : ", with no deadline",
             Suggest(api, "signal", {run, wait["signal"].String()}, "JSON"));
}

void PrintWaysToDecide(const Api& api, const std::string& run, const json::Object& call) {
  if (call["approval_expires_at"])
    fmt::print("      It is refused at {} unless decided.\n", Shown(call["approval_expires_at"]));
  for (const char* command : {"approve", "refuse"}) {
    fmt::print("      to {:<9}{}\n", fmt::format("{}:", command),
               SuggestDecision(api, command, run, call));
  }
}

}  // namespace

void PrintCall(const Api& api, const std::string& run, const json::Object& call) {
  const bool to_decide = call["next"].is("approve");
  fmt::print("  step {}  {}: {} {}\n", Shown(call["step"]), Shown(call["call"]),
             Shown(call["tool"]),
             Printable(call["input"].text(), to_decide ? std::string::npos : 80));
  for (const char* name : {"content", "value", "reason", "once", "child"}) {
    if (call[name]) fmt::print("      {}: {}\n", name, Shown(call[name], 100));
  }
  if (call["error"]) fmt::print("      Its last error: {}\n", Shown(call["error"], 500));
  if (call["state"].is("intended") && call["retry_at"])
    fmt::print("      It is tried again at {}.\n", Shown(call["retry_at"]));
  if (to_decide && call["gave_up"])
    fmt::print("      It was turned away until its retries ran out. Approving starts them anew.\n");
  if (call["value"]["oncelog:unstorable"]) {
    fmt::print("      to supply its value:  {}\n",
               Suggest(api, "settle", {run, call["call"].String(), "done"}, "--value JSON"));
  }
  PrintWait(api, run, call);
  if (call["unfit"])
    fmt::print("      Its tool no longer takes this input. Approve it with another --input.\n");
  if (to_decide && call["skipped_twin"])
    fmt::print(
        "      Its program skipped an equal step that is done, as after a rename. Approving "
        "repeats that.\n");
  if (call["changed"]) fmt::print("      A person changed its input to this.\n");
  if (call["turned_away"]) fmt::print("      It has been turned away {} times.\n", kTurnedAwayMax);
  if (call["foreign_once"])
    fmt::print("      Its once was taken by another tenant's call, or by one that was changed.\n");
  if (call["rewound"]) fmt::print("      It lies in a part that was rewound.\n");
  if (call["twin"]) {
    fmt::print("      Its twin, {}{}, has the same tool and input.\n", Shown(call["twin"]),
               call["twin_run"] ? " of run " + Shown(call["twin_run"]) : "");
  }
  if (const json::Object owner(call["owner"]); owner["run"])
    fmt::print("      Call {} of run {} owns its once.\n", Shown(owner["call"]),
               Shown(owner["run"]));
  if (to_decide) PrintWaysToDecide(api, run, call);
}

std::string ProbeInWords(json::Value probe) {
  return Shown(probe["answer"]) + (probe["reason"] ? " (" + Shown(probe["reason"], 200) + ")" : "");
}

std::string OutlookOf(const json::Object& call) {
  if (call["next"].is("wait_retry")) return "it is tried again at " + Shown(call["retry_at"]);
  if (call["next"].is("call_again"))
    return "a repeat is harmless, so the next worker runs it again";
  if (call["recorded"]) return "it has no key to look for";
  const std::string why = Shown(call["why"]);
  const std::string cause = why.substr(0, why.find(';'));
  if (!call["probed_by"])
    return cause + (cause.empty() ? "" : ", and ") + "no probe is known for it";
  if (call["probe"]) return call["repeat"].is("unsafe") ? "" : cause;
  return fmt::format("the {}'s probe has yet to answer", Shown(call["probed_by"]));
}

void PrintWaysOut(const Api& api, const std::string& run, const json::Object& call) {
  const std::string attempt = Shown(call["attempt"]);
  if (call["recorded"]) {
    fmt::print("      It was recorded after the fact, with no result and no key.\n");
  } else if (call["restored"]) {
    fmt::print("      It may have run, with the key {}, in the part that the store has lost.\n",
               Shown(call["key"]));
  } else {
    fmt::print("      Attempt {} began with the key {}, and its outcome is not known.\n", attempt,
               Shown(call["key"]));
  }
  if (call["probe"]) fmt::print("      The last probe said: {}\n", ProbeInWords(call["probe"]));
  if (std::string outlook = OutlookOf(call); !outlook.empty()) {
    outlook.front() = static_cast<char>(std::toupper(outlook.front()));
    fmt::print("      {}.\n", outlook);
  }
  const auto settle = [&](const char* outcome) {
    return Suggest(api, "settle", {run, call["call"].String(), outcome}, "--attempt " + attempt);
  };
  if (call["probed_by"].is("server"))
    fmt::print("      to ask its probe:     {}\n", Suggest(api, "recover", {run}));
  fmt::print("      if it happened:       {}\n", settle("done"));
  fmt::print("      if it never can:      {}\n", settle("not_done"));
  fmt::print("      to go on regardless:  {}\n", settle("abandoned"));
}

void PrintCalls(const Api& api, const json::Object& run, const std::vector<json::Object>& calls) {
  constexpr std::pair<std::string_view, std::string_view> kGroups[] = {
      {"done", "Done"},
      {"failed", "Ran and failed"},
      {"cancelled", "Cancelled, never ran"},
      {"abandoned", "Abandoned, may have happened"},
      {"running", "Running"},
      {"maybe_done", "May have happened"},
      {"awaiting_approval", "Awaiting approval"},
      {"waiting", "Waiting"},
      {"intended", "Never started"}};
  const std::string id = run["run"].String();
  for (const auto& [state, heading] : kGroups) {
    bool first = true;
    for (const json::Object& call : calls) {
      const bool waits = call["wait"] && call["state"].is("intended");
      if (waits ? state != "waiting" : !call["state"].is(state)) continue;
      if (std::exchange(first, false)) fmt::print("\n{}:\n", heading);
      PrintCall(api, id, call);
      if (state == "maybe_done") PrintWaysOut(api, id, call);
    }
  }
}

void PrintKeptEffects(const json::Object& view) {
  const std::vector<json::Object> calls = view["kept_effects"].Objects();
  if (calls.empty()) return;
  fmt::print("Not undone, since no rewind or fork can take these back:\n");
  for (const json::Object& call : calls) {
    fmt::print("  {}{}: {} {}, {}\n", Shown(call["call"]),
               call["run"] ? " of run " + Shown(call["run"]) : "", Shown(call["tool"]),
               Printable(call["input"].text(), 80), Shown(call["state"]));
  }
  if (view["more_kept_effects"].is_true()) fmt::print("  and more\n");
}

std::string_view NextInWords(std::string_view next) {
  static const std::map<std::string_view, std::string_view> kWords = {
      {"wait_model", "wait for the model's turn to end"},
      {"settle", "settle what may have happened, then resume the run"},
      {"run_tools", "a worker can run the calls that are allowed to start"},
      {"approve", "a person must approve or refuse a call"},
      {"over_budget", "raise the budget, with a run.configured that has a higher policy"},
      {"wait_tools", "wait for the calls that are running or waiting"},
      {"cancel", "a worker is to raise the cancel, and clean up"},
      {"call_model", "a worker can call the model"}};
  const auto found = kWords.find(next);
  return found != kWords.end() ? found->second : "nothing is waiting";
}

}  // namespace oncelog::cli
