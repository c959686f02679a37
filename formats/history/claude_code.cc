// Claude Code's session files.
#include <algorithm>

#include "formats/history/claude_code_messages.h"
#include "formats/history/recent.h"

namespace oncelog::history {
namespace {

// Echoes of other records, and the client's own state.
bool SaysNothingNew(json::Value type) {
  return IsOneOf(type, {"progress", "file-history-snapshot", "last-prompt", "queue-operation"});
}

bool IsClaudeCodeRecord(const json::Object& record) {
  return record["uuid"] && record["sessionId"] && !record["parentUuid"].missing();
}

bool BeginsSubAgent(json::Value block) {
  const json::Object fields(block);
  return fields["type"].is("tool_use") && IsOneOf(fields["name"], {"Task", "Agent"});
}

// The call that began a sub-agent, by what its parent's file says. `first` is its first record.
std::string FindDelegation(Files& files, const json::Object& first) {
  const Files::Path folder = files.path().parent_path();
  const Files::Path session = folder.filename() == "subagents"
                                  ? folder.parent_path()
                                  : folder / Files::Path(first["sessionId"].String()).filename();
  const std::string agent = first["agentId"].String();
  const std::string prompt = PlainText(first["message"]["content"]);
  std::string named;
  std::string alike;
  files.Read(session.string() + ".jsonl", [&](json::Value value) {
    const json::Object record(value);
    if (record["data"]["agentId"].is(agent)) named = record["parentToolUseID"].String();
    for (const json::Value block : record["message"]["content"].Items()) {
      if (record["toolUseResult"]["agentId"].is(agent)) named = block["tool_use_id"].String();
      if (BeginsSubAgent(block) && block["input"]["prompt"].is(prompt))
        alike = block["id"].String();
    }
    return named.empty();
  });
  return named.empty() ? alike : named;
}

class ClaudeCodeReader : public Reader {
 public:
  ClaudeCodeReader(Runs& runs, Files& files, const json::Object& first)
      : runs_(runs), files_(files), session_(RunNamed(kClaudeCodeName, first["sessionId"])) {
    own_ = &ChainOf(first);
  }

  void Read(json::Value record, const Hash& digest) override {
    const json::Object fields(record);
    Chain& chain = fields["uuid"] ? ChainOf(fields) : *own_;
    const json::Value type = fields["type"];
    if (SaysNothingNew(type)) return;
    Recorder& run = *chain.run;
    const json::Object message(fields["message"]);
    const bool user = type.is("user") && message["content"];
    const bool assistant =
        type.is("assistant") && message["content"] && !message["model"].is("<synthetic>");
    const bool boundary = type.is("system") && fields["subtype"].is("compact_boundary");

    run.Begin(digest, fields["timestamp"]);
    if (IsWrittenAgain(fields, chain)) return;
    if ((user || assistant || boundary) && std::exchange(chain.awaits_summary, false)) {
      if (user && fields["isCompactSummary"].is_true()) {
        return run.Compact(json::Value(ContentOf(message["content"], "anthropic")));
      }
      run.Compact({});
      run.Begin(digest, fields["timestamp"]);
    }
    if (user) {
      ReadClaudeCodeUser(fields, chain.prompter, run);
    } else if (assistant) {
      ReadResponsePart(fields, message, chain);
    } else if (fields["subtype"].is("local_command") && fields["content"].is_string()) {
      run.User(fields["content"], "command");
    } else if (!type.is("attachment") || !ReadClaudeCodeAttachment(fields, chain.prompter, run)) {
      chain.awaits_summary |= boundary;
      run.Keep("x.record", record);
    }
  }

 private:
  struct Chain {
    std::string name;
    Recorder* run = nullptr;
    std::string_view prompter;
    std::string response;  // The id of the last,
    std::string source;    // and what other files know it by.
    bool awaits_summary = false;
  };

  // `describe` adds to the origin of a chain that is new.
  Chain& Open(const std::string& name, const json::Object& first, const auto& describe) {
    Chain& chain = chains_[name];
    if (chain.run != nullptr) return chain;
    Origin origin{.run = name,
                  .source = kClaudeCodeName,
                  .directory = first["cwd"].String(),
                  .at = first["timestamp"]};
    describe(origin, chain);
    chain.name = name;
    chain.run = &runs_.Open(origin);
    return chain;
  }

  Chain& ChainOf(const json::Object& fields) {
    const json::Value parent = fields[fields["parentUuid"] ? "parentUuid" : "logicalParentUuid"];
    if (!fields["isSidechain"].is_true()) {
      // A resumed session changes its id in mid-chain. Files that were joined begin a new chain.
      if (!parent && fields["sessionId"]) session_ = RunNamed(kClaudeCodeName, fields["sessionId"]);
      own_ = &Open(session_, fields, [&](Origin& origin, Chain&) {
        if (const json::Value from = fields["forkedFrom"]["sessionId"])
          origin.parent = RunNamed(kClaudeCodeName, from);
      });
      return *own_;
    }
    Chain* const* known = fields["agentId"] ? nullptr : side_records_.Find(parent.text());
    Chain* chain = known != nullptr ? *known : nullptr;
    if (chain == nullptr) {
      chain = &Open(RunNamed(session_, fields[fields["agentId"] ? "agentId" : "uuid"]), fields,
                    [&](Origin& origin, Chain& side) { DescribeSideChain(fields, origin, side); });
    }
    side_records_.Put(fields["uuid"].text(), chain);
    return *chain;
  }

  void DescribeSideChain(const json::Object& first, Origin& origin, Chain& chain) {
    const Files::Path about = files_.path().parent_path() / (StemOf(files_.path()) + ".meta.json");
    const std::string above = files_.Member(about, "parentAgentId");
    origin.parent = above.empty() ? session_ : RunNamed(session_, above);
    // A side question is the person's own, and no call began it.
    if (first["agentId"].String().find("side_question") != std::string::npos) return;
    chain.prompter = "agent";
    origin.parent_call = [this, &first, about] {
      const std::string* seen = delegations_.Find(PlainText(first["message"]["content"]));
      if (seen != nullptr) return *seen;
      const std::string named = files_.Member(about, "toolUseId");
      return named.empty() && first["agentId"] ? FindDelegation(files_, first) : named;
    };
  }

  // A resumed session may write its records again, with other fields around them.
  bool IsWrittenAgain(const json::Object& fields, const Chain& chain) {
    return fields["uuid"] &&
           !written_.IsNew(SourceId(chain.name, fields["uuid"].text(), fields["message"].text()));
  }

  Usage Uncounted(const std::string& id, json::Value stated) {
    const Usage* earlier = counted_.Find(id);
    Usage counted = earlier != nullptr ? *earlier : Usage();
    Usage gain = Gain(formats::ReadAnthropicUsage(stated, TokensOf), counted);
    counted_.Put(id, counted);
    return gain;
  }

  // A response has a line for each block, and each line states the usage so far.
  void ReadResponsePart(const json::Object& fields, const json::Object& message, Chain& chain) {
    Recorder& run = *chain.run;
    const std::string id = message["id"].String();
    if (id.empty() || id != chain.response) {
      chain.source = IsUnique(message["id"]) ? SourceId(id)
                                             : SourceId(id, fields["timestamp"].text(),
                                                        Inkling(message["content"].text()));
    }
    if (id.empty() || id != chain.response || !run.has_turn()) run.Request(message["model"]);
    chain.response = id;
    formats::Reply reply = ReadAnthropicAssistant(message["content"], run);
    const json::Value reason = message["stop_reason"];
    if (reason.is("max_tokens")) reply.stop = fb::Stop::length;
    if (reason.is("refusal")) reply.stop = fb::Stop::refusal;
    const std::string counter = chain.name + ' ' + (id.empty() ? fields["uuid"].String() : id);
    reply.usage = Uncounted(counter, message["usage"]);

    Part part{.id = chain.source, .hookable = true};
    for (const json::Value block : message["content"].Items()) {
      if (!BeginsSubAgent(block)) continue;
      part.delegates = true;
      delegations_.Put(block["input"]["prompt"].String(), block["id"].String());
    }
    run.Respond(reply, part);

    // The response's own counts leave these out.
    std::size_t number = 0;
    for (const json::Value iteration : message["usage"]["iterations"].Items()) {
      const bool advisor = iteration["type"].is("advisor_message");
      if (!advisor && !iteration["type"].is("compaction")) continue;
      const std::string nth = fmt::format(" {}", ++number);
      run.Spend((iteration["model"] ? iteration["model"] : message["model"]).String(),
                Uncounted(counter + nth, iteration), advisor ? "advisor" : "compaction",
                SourceId(chain.source, "iteration", nth));
    }
  }

  Runs& runs_;
  Files& files_;
  std::string session_;
  std::unordered_map<std::string, Chain> chains_;
  Chain* own_ = nullptr;  // Takes the records that name no chain.
  Recent<Chain*> side_records_;
  Recent<bool> written_;
  Recent<Usage> counted_;
  Recent<std::string> delegations_;  // Each call's id, by its prompt.
};

}  // namespace

bool IsClaudeCodeBookkeeping(const json::Object& record) {
  const json::Value type = record["type"];
  return SaysNothingNew(type) || (type.is("summary") && record["leafUuid"]) ||
         (type.is_string() && record["sessionId"] && !record["message"]);
}

const LineFormat kClaudeCode = {kClaudeCodeName, IsClaudeCodeRecord, NewReader<ClaudeCodeReader>};

}  // namespace oncelog::history
