// The session events of GitHub's Copilot CLI.
#include <map>

#include "formats/history/readers.h"

namespace oncelog::history {
namespace {

constexpr std::string_view kCopilotName = "copilot-cli";

bool IsCopilotStart(const json::Object& record) {
  return record["type"].is("session.start") && record["data"]["sessionId"];
}

Usage CopilotUsage(json::Value value) {
  const json::Object usage(value);
  return LessCached({TokensOf(usage["inputTokens"]), TokensOf(usage["outputTokens"]),
                     TokensOf(usage["cacheReadTokens"]), TokensOf(usage["cacheWriteTokens"])});
}

// A shell's `success` says only that the shell ran.
fb::Outcome CopilotOutcome(const json::Object& data) {
  if (!data["success"].is_true()) {
    const bool aborted = IsOneOf(data["error"]["code"], {"aborted", "cancelled"}) ||
                         data["error"]["message"].String().ends_with("operation was aborted");
    return aborted ? fb::Outcome::unknown : fb::Outcome::failed;
  }
  if (data["toolTelemetry"]["metrics"]["exit_code"].Integer().value_or(0) != 0)
    return fb::Outcome::failed;
  const std::string text = data["result"]["content"].String();
  const std::string_view all = Trimmed(text);
  const std::string_view last = all.substr(all.rfind('\n') + 1);
  const std::string_view code = Enclosed(last, " with exit code ", ">");
  return FailedIf(last.starts_with('<') && !code.empty() && code != "0");
}

// Only a shutdown states the input's tokens, as totals for each model. This finds what is new in
// them.
class CopilotTotals {
 public:
  void Count(const std::string& model, const Usage& usage, bool new_request) {
    Tally& tally = since_[model];
    tally.requests += new_request ? 1 : 0;
    for (const auto count : kUsageCounts) tally.usage.*count += usage.*count;
  }

  std::map<std::string, Usage> Rest(json::Value metrics) {
    std::map<std::string, Tally> stated;
    for (const json::Object models(metrics); const auto& [model, its] : models.members())
      stated[model.String()] = {CopilotUsage(its["usage"]), TokensOf(its["requests"]["count"])};
    if (stated.empty()) return {};
    // After a resume some versions count on, and others begin again.
    const Tally now = Sum(stated);
    const Tally then = Sum(stated_);
    const Tally since = Sum(since_);
    if (now.usage.output < then.usage.output + since.usage.output ||
        now.usage.input < then.usage.input || now.requests < then.requests + since.requests)
      stated_.clear();
    // A message may not name its model, so its output is taken from whichever has some left.
    std::int64_t output_left = now.usage.output - Sum(stated_).usage.output - since.usage.output;
    std::map<std::string, Usage> rest;
    for (const auto& [model, tally] : stated) {
      Usage& gain = rest[model] =
          Gain(Gain(tally.usage, stated_[model].usage), since_[model].usage);
      gain.output = std::clamp<std::int64_t>(output_left, 0, gain.output);
      output_left -= gain.output;
    }
    stated_ = std::move(stated);
    since_.clear();
    return rest;
  }

 private:
  struct Tally {
    Usage usage;
    std::int64_t requests = 0;
  };

  static Tally Sum(const std::map<std::string, Tally>& tallies) {
    Tally sum;
    for (const auto& [model, tally] : tallies) {
      sum.requests += tally.requests;
      for (const auto count : kUsageCounts) sum.usage.*count += tally.usage.*count;
    }
    return sum;
  }

  std::map<std::string, Tally> stated_;  // By the last shutdown.
  std::map<std::string, Tally> since_;
};

class CopilotReader : public Reader {
 public:
  CopilotReader(Runs& runs, Files& /*files*/, const json::Object& first) : runs_(runs) {
    Start(first);
  }

  void Read(json::Value record, const Hash& digest) override {
    const json::Object event(record);
    const json::Object data(event["data"]);
    const json::Value type = event["type"];
    if (IsCopilotStart(event)) Start(event);
    if (IsOneOf(type, {"assistant.turn_start", "assistant.turn_end", "tool.execution_start"}) ||
        event["ephemeral"].is_true())
      return;
    if (type.is("subagent.started"))
      delegations_[event["agentId"].String()] = data["toolCallId"].String();
    Agent& agent = AgentOf(event, data);
    Recorder& run = *agent.run;
    run.Begin(digest, event["timestamp"]);
    for (const char* name : {"selectedModel", "newModel", "chosenModel"}) {
      if (data[name].is_string()) agent.model = data[name].String();
    }
    if (type.is("user.message")) {
      ReadUser(data, agent);
    } else if (type.is("assistant.message")) {
      ReadResponse(record, data, agent);
    } else if (type.is("tool.execution_complete")) {
      ReadResult(record, data, run);
    } else if (type.is("tool.user_requested")) {
      run.User(json::Value(ContentOf(data["arguments"], kCopilotName)), "command");
    } else if (type.is("system.message")) {
      data["role"].is("developer")
          ? run.Instruct(json::Value(ContentOf(data["content"], kCopilotName)), "developer")
          : run.Prompt(data["content"]);
    } else if (type.is("system.notification")) {
      run.User(json::Value(ContentOf(data["content"], kCopilotName)), kCopilotName);
    } else if (type.is("session.compaction_complete")) {
      ReadCompaction(record, data, agent);
    } else if (type.is("session.context_cleared")) {
      run.Compact(json::Value(R"("The earlier conversation was cleared.")"));
    } else {
      run.Keep("x.record", record);
      for (const auto& [model, usage] : totals_.Rest(data["modelMetrics"]))
        run.Spend(model, usage, "session", SourceId(IdOf(record), model));
    }
  }

 private:
  struct Agent {
    std::string name;
    Recorder* run = nullptr;
    std::string_view prompter;
    std::string model;
    std::string request;  // The provider's id for the last.
    Usage counted;
  };

  std::string IdOf(json::Value event) const {
    const json::Value id = event["id"];
    return IsUnique(id) ? SourceId(id.String()) : SourceId(session_, event.text());
  }

  void Start(const json::Object& event) {
    const json::Object data(event["data"]);
    const std::string session = RunNamed(kCopilotName, data["sessionId"]);
    if (std::exchange(session_, session) == session) return;
    directory_ = data["context"]["cwd"].String();
    totals_ = {};
    agents_.clear();
    const json::Value parent = data["detachedFromSpawningParentSessionId"];
    agents_[""].name = session_;
    agents_[""].run = &runs_.Open({.run = session_,
                                   .source = kCopilotName,
                                   .parent = parent ? RunNamed(kCopilotName, parent) : "",
                                   .directory = directory_});
  }

  Agent& AgentOf(const json::Object& event, const json::Object& data) {
    std::string call = event["agentId"].String();
    if (const auto known = delegations_.find(call); known != delegations_.end() && !call.empty())
      call = known->second;
    if (data["parentToolCallId"]) call = data["parentToolCallId"].String();
    // These tell the parent how its sub-agent fares.
    if (event["type"].String().starts_with("subagent.")) call.clear();
    Agent& agent = agents_[call];
    if (agent.run != nullptr) return agent;
    const auto caller = callers_.find(call);
    agent.prompter = "agent";
    agent.name = RunNamed(session_, call);
    agent.run = &runs_.Open({.run = agent.name,
                             .source = kCopilotName,
                             .parent = caller != callers_.end() ? caller->second : session_,
                             .parent_call = [&] { return call; },
                             .directory = directory_});
    return agent;
  }

  // The model is shown `transformedContent`, which has the time and reminders around the prompt.
  static void ReadUser(const json::Object& data, Agent& agent) {
    const std::string source = data["source"].String();
    std::string_view author = agent.prompter;
    if (data["isAutopilotContinuation"].is_true() || (!source.empty() && source != "user"))
      author = source.starts_with("agent-") ? "agent" : kCopilotName;
    const std::string typed = data["content"].String();
    std::string added = data["transformedContent"].String();
    if (const std::size_t at = added.find(typed); at != std::string::npos)
      added.erase(at, typed.size());
    if (!IsBlank(added)) agent.run->User(json::Value(json::Quoted(Trimmed(added))), kCopilotName);
    agent.run->User(json::Value(json::Quoted(typed)), author);
    for (const json::Value attached : data["attachments"].Items())
      agent.run->Keep("x.block", attached);
    agent.request.clear();
  }

  void ReadResponse(json::Value record, const json::Object& data, Agent& agent) {
    Recorder& run = *agent.run;
    if (data["model"].is_string()) agent.model = data["model"].String();
    // A response may come in chunks, each with the tokens so far.
    const std::string request = data["apiCallId"].String();
    const bool anew = data["chunkIndex"].Integer().value_or(0) == 0 || request != agent.request;
    if (anew || !run.has_turn()) {
      run.Request(agent.model.empty() ? json::Value() : json::Value(json::Quoted(agent.model)));
    }
    if (anew) agent.counted = {};
    agent.request = request;

    formats::Reply reply;
    if (data["reasoningText"].is_string()) {
      reply.Add(formats::OpaqueBlock(
          kCopilotName, json::Value(json::ObjectOf("reasoningText", data["reasoningText"]))));
    }
    if (!data["content"].String().empty()) reply.Add(formats::TextBlock(data["content"]));
    Part part{.id = IdOf(record)};
    for (const json::Object& call : data["toolRequests"].Objects()) {
      reply.Add({.name = call["name"],
                 .provider_id = call["toolCallId"],
                 .input = call["arguments"],
                 .format = kCopilotName});
      if (!call["name"].is("task")) continue;
      part.delegates = true;
      callers_[call["toolCallId"].String()] = agent.name;
    }
    reply.usage = Gain({.output = TokensOf(data["outputTokens"])}, agent.counted);
    totals_.Count(agent.model, reply.usage, anew);
    run.Respond(reply, part);
  }

  static void ReadResult(json::Value record, const json::Object& data, Recorder& run) {
    const json::Value words =
        data["result"]["content"] ? data["result"]["content"] : data["error"]["message"];
    const std::string content = ContentOf(words, kCopilotName);
    if (data["isUserRequested"].is_true()) {
      run.User(json::Value(content), "command");
    } else {
      run.Answer(data["toolCallId"], json::Value(content), CopilotOutcome(data), record);
    }
  }

  void ReadCompaction(json::Value record, const json::Object& data, Agent& agent) {
    const json::Value tokens = data["compactionTokensUsed"];
    const std::string model = tokens["model"] ? tokens["model"].String() : agent.model;
    const Usage usage = tokens["input"]
                            ? LessCached({TokensOf(tokens["input"]), TokensOf(tokens["output"]),
                                          TokensOf(tokens["cachedInput"])})
                            : CopilotUsage(tokens);
    agent.run->Close();
    totals_.Count(model, usage, false);
    agent.run->Spend(model, usage, "compaction", IdOf(record));
    data["success"].is_true()
        ? agent.run->Compact(json::Value(ContentOf(data["summaryContent"], kCopilotName)))
        : agent.run->Keep("x.record", record);
  }

  Runs& runs_;
  std::string session_;
  std::string directory_;
  std::map<std::string, Agent> agents_;             // By the call that began each.
  std::map<std::string, std::string> delegations_;  // That call, by the agent's id,
  std::map<std::string, std::string> callers_;      // and the run that made it.
  CopilotTotals totals_;
};

}  // namespace

const LineFormat kCopilotCli = {kCopilotName, IsCopilotStart, NewReader<CopilotReader>};

}  // namespace oncelog::history
