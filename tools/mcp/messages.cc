#include "tools/mcp/messages.h"

#include "base/text.h"
#include "projector/transcript/transcript.h"
#include "tools/client/suggest.h"
#include "tools/mcp/schema.h"

namespace oncelog::mcp {
namespace {

// The errors by which a server turns a request away: it cannot be parsed, is invalid, names no
// method, has wrong headers, lacks a capability, is of another revision, or needs a sign-in.
constexpr std::array<std::int64_t, 7> kTurnedAway = {kParseError, kInvalidRequest, -32601, -32020,
                                                     -32021,      -32022,          -32042};

std::string TextResult(std::string_view text) {
  return json::ObjectOf("content",
                        json::Value('[' + json::ObjectOf("type", "text", "text", text) + ']'));
}

std::string TextIn(json::Value content) {
  std::string text;
  for (const projector::Block& block : projector::BlocksOf(content)) {
    if (block.text.is_string()) text += (text.empty() ? "" : "\n") + block.text.String();
  }
  return text;
}

std::string WithNote(json::Value result, std::string_view note) {
  json::Writer content;
  content.BeginArray();
  for (const json::Value block : result["content"].Items()) content.Add(block);
  content.Flat("type", "text", "text", note).EndArray();
  return With(result, "content", json::Value(content.Finish()));
}

}  // namespace

std::string With(json::Value object, std::string_view name, json::Value value) {
  json::Writer out;
  out.BeginObject();
  for (const json::Object all(object); const auto& member : all.members()) {
    if (!member.name.is(name)) out.Add(member.name).Add(member.value);
  }
  return out.Field(name, value).EndObject().Finish();
}

json::Value RevisionIn(json::Value request) {
  return request["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"];
}

std::string ResultFor(json::Value request, json::Value result) {
  const json::Object asked(request);
  const bool typed(RevisionIn(request));
  const std::string whole = typed && !result["resultType"]
                                ? With(result, "resultType", json::Value(R"("complete")"))
                                : std::string(result.text());
  return json::ObjectOf("jsonrpc", "2.0", "id", asked["id"], "result", json::Value(whole));
}

std::string ErrorFor(json::Value id, json::Value error) {
  return json::ObjectOf("jsonrpc", "2.0", "id", id, "error", error);
}

std::string ErrorFor(json::Value id, int code, std::string_view message) {
  return ErrorFor(id, json::Value(json::ObjectOf("code", code, "message", message)));
}

std::string Permitted(json::Value request, const Permit& permit) {
  const json::Value params = request["params"];
  std::string meta = With(params["_meta"], "oncelog/key", permit["key"]);
  meta = With(json::Value(meta), "oncelog/attempt", permit["attempt"]);
  std::string changed = With(params, "_meta", json::Value(meta));
  if (permit["changed"]) changed = With(json::Value(changed), "arguments", permit["input"]);
  return With(request, "params", json::Value(changed));
}

std::string ListingFor(json::Value request, json::Value id, json::Value cursor) {
  json::Writer out;
  out.BeginObject().Field("jsonrpc", "2.0", "id", id, "method", "tools/list");
  out.BeginObject("params").Optional("cursor", cursor).BeginObject("_meta");
  // Only what every request must have. The rest, such as a progressToken, is that request's own.
  for (const char* name : {"protocolVersion", "clientInfo", "clientCapabilities"}) {
    const std::string key = fmt::format("io.modelcontextprotocol/{}", name);
    out.Optional(key, request["params"]["_meta"][key]);
  }
  return out.EndObject().EndObject().EndObject().Finish();
}

std::string TaskIn(json::Value result) {
  const json::Object members(result);
  if (members["resultType"].is("task")) return members["taskId"].String();
  return members["content"].Items().empty() ? members["task"]["taskId"].String() : "";
}

std::string OwnTask(std::string_view id, Millis made_at, std::string_view status) {
  const std::string at = FormatTime(made_at);
  return json::ObjectOf("taskId", id, "status", status, "createdAt", at, "lastUpdatedAt", at, "ttl",
                        kOwnTaskMs, "pollInterval", 10);
}

std::string OfTask(json::Value result, std::string_view id) {
  const std::string meta = With(result["_meta"], "io.modelcontextprotocol/related-task",
                                json::Value(json::ObjectOf("taskId", id)));
  return With(result, "_meta", json::Value(meta));
}

std::string_view OutcomeOf(const json::Object& reply) {
  if (const json::Value result = reply["result"]; result.is_object()) {
    if (result["resultType"] && !result["resultType"].is("complete")) return "unknown";
    return result["isError"].is_true() ? "failed" : "done";
  }
  return IsTurnedAway(reply) || reply["error"]["code"].Integer() == kInvalidParameters ? "failed"
                                                                                       : "unknown";
}

bool IsTurnedAway(const json::Object& reply) {
  return std::ranges::count(kTurnedAway, reply["error"]["code"].Integer()) > 0;
}

std::string ValueOf(const json::Object& reply) {
  return reply["result"] ? json::ObjectOf("mcp_result", reply["result"])
                         : json::ObjectOf("mcp_error", reply["error"]);
}

std::string WordsOf(const json::Object& reply) {
  return Printable(
      reply["error"] ? reply["error"]["message"].String() : TextIn(reply["result"]["content"]),
      2000, true);
}

std::string Complaint(std::string_view text) {
  return With(json::Value(TextResult(text)), "isError", json::Value("true"));
}

std::string Explainer::Doubt(const Permit& call, std::string_view cause) const {
  const auto settle = [&](const char* outcome) {
    return Suggest(api_, "settle", {run_, call["call"].String(), outcome},
                   fmt::format("--attempt {}", call["attempt"].text()));
  };
  return Complaint(fmt::format(
      "oncelog: this call may or may not have happened{}. Do not try it in another way. Tell the "
      "user, who must check, and settle it in oncelog's console or with one of these:\n"
      "  if it happened: {}\n  if it did not, and no longer can: {}\n"
      "Then call the tool again with the same arguments, to get its result or to run it.",
      cause.empty() ? "" : fmt::format(" ({})", cause), settle("done"), settle("not_done")));
}

std::string Explainer::Open(const Permit& call) const {
  const json::Value next = call["next"];
  if (next.is("settle") || next.is("call_again")) return Doubt(call);
  if (next.is("wait_tool") || next.is("wait_child"))
    return Complaint("oncelog: an equal call is still running. Call again later for its result.");
  if (!next.is("approve")) {
    return Complaint(
        "oncelog: the tool was not called, since a budget or a rule holds it up. See: " +
        Suggest(api_, "show", {run_}));
  }
  return Complaint(fmt::format(
      "oncelog: the tool was not called yet. The user must approve it, in oncelog's console or "
      "with:\n  {}\nThen call it again with the same arguments.",
      SuggestDecision(api_, "approve", run_, json::Object(json::Value(call.view)))));
}

std::string Explainer::Unrecorded(std::string_view cause) {
  return Complaint(fmt::format(
      "oncelog: the tool was not called, since the call could not be recorded: {}", cause));
}

std::string Explainer::Earlier(const Permit& call) {
  const json::Value own = call["value"]["mcp_result"];
  const std::string told = TextIn(own["content"]);
  return Complaint(fmt::format(
      "oncelog: the tool was not run now. An equal call {} at {}, and its reply may not have "
      "reached you. If this was a retry, do not repeat it. If you want a new call, call again. The "
      "earlier result, which may be out of date: {}",
      call["state"].is("done") ? "SUCCEEDED" : "failed", call["closed_at"].String(),
      told.empty() ? own.text() : told));
}

std::string Explainer::Closed(const Permit& call, json::Value tool) {
  const json::Value value = call["value"];
  const json::Value own = value["mcp_result"];
  if (own.is_object() &&
      (own["isError"].is_true() || IsAccepted(tool, own["structuredContent"]) != Accepted::kNo)) {
    return WithNote(own,
                    fmt::format("oncelog: the tool was not run again. This is the result of an "
                                "equal call at {}. To run it anew, call it again.",
                                call["closed_at"].String()));
  }

  // From a person or a probe, or one that the client would turn down.
  std::string told = TextIn(own ? own["content"] : call["content"]);
  if (told.empty() && value) told = value.text();
  if (told.empty()) told = call["reason"].String();
  if (call["state"].is("failed")) return Complaint(told.empty() ? "This call failed." : told);
  if (call["state"].is("cancelled"))
    return Complaint("oncelog: this call was cancelled, and was not run. " + told);
  if (call["state"].is("abandoned"))
    return Complaint("oncelog: nobody knows whether this call happened. Do not repeat it. " + told);
  if (own || IsAccepted(tool, value) != Accepted::kYes) {
    return Complaint(
        "oncelog: this call SUCCEEDED, so do not repeat it. It is marked as an error only because "
        "its result is not known to fit the tool's output schema. " +
        told);
  }
  const std::string result = TextResult(told.empty() ? "This call is done." : told);
  return tool["outputSchema"] ? With(json::Value(result), "structuredContent", value) : result;
}

}  // namespace oncelog::mcp
