#include "tools/hook/replies.h"

#include "base/text.h"
#include "tools/client/suggest.h"

namespace oncelog::hook {
namespace {

constexpr std::size_t kResultBytesMax = 8'000;
constexpr std::size_t kDoubtsShownMax = 5;

// With words for the user, it also ends the turn, so that the model cannot find another way.
std::string Denial(std::string_view to_model, std::string_view to_user = "") {
  json::Writer out;
  out.BeginObject().Name("hookSpecificOutput");
  out.Flat("hookEventName", "PreToolUse", "permissionDecision", "deny", "permissionDecisionReason",
           fmt::format("oncelog: {}", to_model));
  // The model is later shown the stopReason too.
  if (!to_user.empty())
    out.Field("systemMessage", to_user, "continue", false, "stopReason", "oncelog needs a person.");
  return out.EndObject().Finish();
}

std::string Shown(const Held& call) {
  return fmt::format("{} {}", Printable(call["tool"].String()),
                     Printable(call["input"].text(), 300));
}

std::string HowToSettle(const client::Api& api, const Held& call) {
  const auto settle = [&](const char* outcome) {
    return Suggest(api, "settle", {call.run, call["call"].String(), outcome},
                   fmt::format("--attempt {}", call["attempt"].text()));
  };
  return fmt::format(
      "oncelog: this may or may not have happened: {}\nCheck, and settle it in the console or in "
      "another terminal:\n  if it happened: {}\n  if it did not, and no longer can: {}",
      Shown(call), settle("done"), settle("not_done"));
}

std::string Closed(const Held& call) {
  std::string told = call["content"].is_string() ? call["content"].String() : "";
  if (told.empty()) told = call[call["value"] ? "value" : "content"].text();
  if (told.empty()) told = call["reason"].String();
  const json::Value state = call["state"];
  if (state.is("cancelled")) return "Not run: a person refused it, or it was cancelled. " + told;
  if (state.is("abandoned"))
    return "Not run: nobody knows whether an equal call happened. Do not repeat it. " + told;
  return fmt::format(
      "Not run again: an equal call already ran and {}, but you may not have seen that. Ask again "
      "only if it must be done another time. Its result: {}",
      state.is("done") ? "SUCCEEDED" : "failed",
      told.empty() ? "none was recorded" : Truncated(told, kResultBytesMax));
}

}  // namespace

std::string Notice(std::string_view text) { return json::ObjectOf("systemMessage", text); }

std::string DoubtsFound(const client::Api& api, const std::vector<Held>& doubts) {
  if (doubts.empty()) return kNoVerdict;
  std::string to_user;
  std::string to_model =
      "oncelog: these tool uses were cut off, and may or may not have happened. Do not do them "
      "again in any way until the user has settled them:";
  for (const Held& call : std::span(doubts).first(std::min(doubts.size(), kDoubtsShownMax))) {
    to_user += (to_user.empty() ? "" : "\n") + HowToSettle(api, call);
    to_model += '\n' + Shown(call);
  }
  if (doubts.size() > kDoubtsShownMax)
    to_user += fmt::format("\nFor all {}: {}", doubts.size(), Suggest(api, "doubts", {}));
  json::Writer out;
  out.BeginObject().Field("systemMessage", to_user).Name("hookSpecificOutput");
  return out.Flat("hookEventName", "SessionStart", "additionalContext", to_model)
      .EndObject()
      .Finish();
}

std::string Unrecorded(const Error& cause) {
  return Denial(fmt::format("Not run, since it could not be recorded: {}", cause.message));
}

std::string Changed(json::Value input) {
  return Denial(
      fmt::format("Not run: the user approved it only with this input, so ask for exactly that: {}",
                  input.text()));
}

std::string NotRun(const client::Api& api, const Held& call) {
  const json::Value next = call["next"];
  if (next.is("use_outcome")) return Denial(Closed(call));
  if (next.is("settle") || next.is("call_again")) {
    return Denial(
        "Not run: an equal call may or may not have happened. Do not try it in another way. Tell "
        "the user, who must check and settle it: `oncelog doubts` lists it.",
        HowToSettle(api, call));
  }
  if (next.is("wait_tool"))
    return Denial("Not run: an equal call is under way, or was just cut off. Ask again later.");
  if (!next.is("approve")) {
    return Denial("Not run: a budget or a rule holds it up.",
                  "oncelog holds up a call. See: " + Suggest(api, "show", {call.run}));
  }
  return Denial(
      "Not run yet: the user must approve it (`oncelog approvals`). Then ask again with the same "
      "input.",
      fmt::format("oncelog: this needs approval: {}\nApprove it in the console or with this, and "
                  "tell Claude to go on:\n  {}",
                  Shown(call),
                  SuggestDecision(api, "approve", call.run, json::Object(json::Value(call.view)))));
}

}  // namespace oncelog::hook
