// Codex's rollout files.
#include <algorithm>
#include <deque>
#include <set>

#include "formats/history/codex_items.h"
#include "formats/history/recent.h"

namespace oncelog::history {
namespace {

// How many prompts a rollback can go back over, and how many files a fork's past may be in.
constexpr std::size_t kPromptsMax = 10'000;
constexpr std::size_t kBasesMax = 200;

bool IsCodexRecord(const json::Object& record) {
  return record["payload"].is_object() &&
         IsOneOf(record["type"], {"session_meta", "response_item"});
}

// Before September 2025 the header and the items had no envelope, and the items no time.
bool IsEarlyCodexHeader(const json::Object& record) {
  return record["id"].is_string() && record["timestamp"].is_string() &&
         (!record["instructions"].missing() || record["git"]) && !record["type"] &&
         !record["role"] && !record["messages"];
}

class CodexReader : public Reader {
 public:
  CodexReader(Runs& runs, Files& files, const json::Object& first)
      : runs_(runs), files_(files), early_(IsEarlyCodexHeader(first)) {
    if (early_) {
      Open(first, first["id"], FindDirectory());
      return;
    }
    const json::Object payload(first["payload"]);
    // A file that has lost its header is named after its first time.
    Open(payload, first["type"].is("session_meta") ? payload["id"] : first["timestamp"],
         payload["cwd"].String());
  }

  void Read(json::Value record, const Hash& digest) override {
    const json::Object fields(record);
    const bool bare = early_ && !fields["payload"];
    if (bare && fields["record_type"]) return;
    const json::Value value = bare ? record : fields["payload"];
    const json::Object payload(value);
    const json::Value type = fields["type"];
    const bool header = bare ? IsEarlyCodexHeader(fields) : type.is("session_meta");
    // A fork replays its parent's header. Any other that is new begins a file that was joined on.
    if (header && !session_.fork && payload["id"].String() != session_.id)
      Open(payload, payload["id"], payload["cwd"].String());
    Recorder& run = *session_.run;
    run.Begin(digest, fields["timestamp"]);
    if (session_.own_from && fields["ordinal"].Integer() >= session_.own_from)
      session_.prompter = "agent";

    if (header) {
      ReadHeader(record, payload);
    } else if (bare || type.is("response_item")) {
      if (!ReadItem(value, payload)) run.Keep("x.record", record);
    } else if (type.is("inter_agent_communication") && payload["content"]) {
      ReadAgentMessage(payload);
    } else if (type.is("compacted")) {
      run.Close();
      SpendUnplaced("compaction");
      run.Compact(json::Value(CodexSummary(payload)));
    } else if (type.is("turn_context")) {
      session_.model = payload["model"].text();
      NoteTask(payload["turn_id"]);
    } else if (type.is("token_usage_record")) {
      ReadUsageRecord(CodexUsage(payload["usage"]));
    } else if (type.is("event_msg")) {
      ReadEvent(record, payload);
    } else {
      run.Keep("x.record", record);
    }
  }

 private:
  // Responses have no id, so their ends are told from what has been seen of the last.
  struct Response {
    bool spoke = false;
    bool has_usage = false;
    bool counted = false;  // Its usage came after its first item.
    bool answered = false;
    bool over = false;
  };
  struct Tokens {
    Usage usage = {};
    std::string id = {};
  };
  struct Session {
    Recorder* run = nullptr;
    std::string id = {};
    bool fork = false;
    bool instructed = false;
    std::string_view prompter = {};
    std::optional<std::int64_t> own_from = {};  // The ordinal of a sub-agent's first own record.
    std::string model = {};
    std::string total_usage = {};
    Response response = {};
    std::deque<Recorder::Mark> prompts = {};
    // These are the same wherever a fork replays a record, though its time is not.
    std::string family = {};
    std::string task = {};
    std::string prompt = {};
    Tokens unplaced = {};       // From a usage record that follows no response.
    std::string recorded = {};  // The id of the tokens that such a record last counted.
  };

  std::string FindDirectory() {
    std::string directory;
    files_.Peek([&](json::Value item) {
      const std::string text = PlainText(item["content"]);
      if (!text.starts_with("<environment_context>")) return true;
      directory = Enclosed(text, "<cwd>", "</cwd>");
      if (directory.empty()) directory = Enclosed(text, "Current working directory: ", "\n");
      return false;
    });
    return directory;
  }

  void Open(const json::Object& header, json::Value id, const std::string& directory) {
    json::Value spawner = header["source"]["subagent"]["thread_spawn"]["parent_thread_id"];
    if (!spawner) spawner = header["parent_thread_id"];
    const json::Value parent = spawner ? spawner : header["forked_from_id"];
    Recorder& run = runs_.Open(
        {.run = RunNamed(kCodexName, id),
         .source = kCodexName,
         .parent = parent ? RunNamed(kCodexName, parent) : "",
         .parent_call = [&] { return spawner ? FindSpawn(files_, spawner.String(), header) : ""; },
         .directory = directory});
    session_ = {.run = &run,
                .id = id.String(),
                .fork = parent || header["history_base"],
                .prompter = spawner && !header["forked_from_id"] ? "agent" : "",
                .own_from = header["subagent_history_start_ordinal"].Integer(),
                .family = id.String()};
  }

  void ReadHeader(json::Value record, const json::Object& header) {
    Recorder& run = *session_.run;
    run.Keep("x.record", record);
    session_.family = header[header["forked_from_id"] ? "forked_from_id" : "id"].String();
    if (std::exchange(session_.instructed, true)) return;
    for (const json::Value text : {header["base_instructions"]["text"], header["instructions"]}) {
      if (text.is_string()) run.Instruct(text, "developer");
    }
    ReadBase(header["history_base"]);
  }

  // A later fork holds none of its past, and names the start of another file instead.
  void ReadBase(json::Value base) {
    const std::string thread = base["thread_id"].String();
    if (thread.empty() || bases_.size() == kBasesMax || !bases_.insert(thread).second) return;
    const Files::Path path = FindRollout(files_, thread);
    if (path.empty()) {
      return session_.run->Warn(fmt::format(
          "its past is left out, since the file of thread {} is not there", Printable(thread, 80)));
    }
    const std::int64_t end = base["end_ordinal_exclusive"].Integer().value_or(0);
    std::optional<std::int64_t> next;
    Recent<bool> read;
    files_.Read(path, [&](json::Value record) {
      const json::Value further = next ? json::Value() : record["payload"]["history_base"];
      const std::int64_t ordinal = record["ordinal"].Integer().value_or(
          next.value_or(further["end_ordinal_exclusive"].Integer().value_or(0)));
      next = ordinal + 1;
      if (ordinal < end && read.IsNew(record.text())) Read(record, Sha256(record.text()));
      ReadBase(further);
      return ordinal < end;
    });
  }

  void NoteTask(json::Value id) {
    if (IsUnique(id)) session_.task = id.String();
  }

  std::string IdOf(std::string_view what) const {
    return session_.task.empty() ? SourceId(session_.family, session_.prompt, what)
                                 : SourceId(session_.task, what);
  }

  Tokens Named(const Usage& usage) const {
    return {usage, IdOf(fmt::format("{} {} {}", usage.input, usage.cache_read, usage.output))};
  }

  void Respond(const formats::Reply& reply, const Part& part, bool anew) {
    if (anew || session_.response.over || !session_.run->has_turn()) {
      session_.run->Request(json::Value(session_.model));
      session_.response = {};
    }
    session_.run->Respond(reply, part);
  }

  void ReadEvent(json::Value record, const json::Object& event) {
    Recorder& run = *session_.run;
    const json::Value type = event["type"];
    if (type.is("token_count")) {
      ReadTokenCount(json::Object(event["info"]));
    } else if (IsOneOf(type, {"task_started", "turn_started"})) {
      NoteTask(event["turn_id"]);
    } else if (IsOneOf(type, {"turn_aborted", "thread_rolled_back"})) {
      std::deque<Recorder::Mark>& prompts = session_.prompts;
      const std::int64_t undone = std::clamp<std::int64_t>(event["num_turns"].Integer().value_or(0),
                                                           0, std::ssize(prompts));
      undone > 0 ? run.Rewind(*(prompts.end() - undone)) : run.Keep("x.record", record);
      prompts.resize(prompts.size() - undone);
      session_.response.over = true;
    } else if (const json::Value call = CodexFailedCall(event)) {
      failed_.Put(call.text(), true);
    }
  }

  void NotePrompt(Recorder::Mark mark) {
    if (session_.prompts.size() == kPromptsMax) session_.prompts.pop_front();
    session_.prompts.push_back(std::move(mark));
  }

  void ReadAgentMessage(const json::Object& item) {
    NotePrompt(session_.run->User(json::Value(ContentOf(item["content"], kCodexApi)),
                                  "agent:" + item["author"].String()));
    session_.response.over = true;
  }

  void ReadMessage(const json::Object& item) {
    const std::string content = ContentOf(item["content"], kCodexApi);
    session_.response.over = true;
    if (!item["role"].is("user")) return session_.run->Instruct(json::Value(content), "developer");
    NoteTask(item["internal_chat_message_metadata_passthrough"]["turn_id"]);
    auto mark = Say(*session_.run, json::Value(content), kCodexVoice, session_.prompter);
    if (!mark) return;
    NotePrompt(std::move(*mark));
    session_.prompt = Inkling(PlainText(item["content"]));
  }

  void ReadResult(json::Value value, const json::Object& item) {
    const json::Object wrapped(item["output"]);
    json::Value output = wrapped["content"] ? wrapped["content"] : item["output"];
    if (item["tools"]) output = item["tools"];
    const std::string text = PlainText(output);
    fb::Outcome outcome = CodexOutcome(text);
    if (outcome == fb::Outcome::done) {
      outcome = FailedIf(wrapped["success"].text() == "false" ||
                         failed_.Find(item["call_id"].text()) != nullptr);
    }
    session_.run->Answer(item["call_id"], json::Value(ContentOf(output, kCodexApi)), outcome,
                         value);
    session_.response.answered = true;
    if (text.starts_with(kCodexSpawned)) session_.prompter = "agent";
  }

  // False for an item that is no part of the conversation.
  bool ReadItem(json::Value value, const json::Object& item) {
    const json::Value type = item["type"];
    formats::Reply reply;
    if (IsOneOf(type, {"function_call_output", "custom_tool_call_output"}) ||
        (type.is("tool_search_output") && item["execution"].is("client"))) {
      ReadResult(value, item);
    } else if (type.is("agent_message")) {
      ReadAgentMessage(item);
    } else if (type.is("message") && !item["role"].is("assistant")) {
      ReadMessage(item);
    } else if (ReadCodexOutput(value, reply)) {
      const json::Value call = item["call_id"];
      const std::string id =
          IsUnique(call) ? SourceId(call.String())
                         : IdOf(call.String() + item["encrypted_content"].String() +
                                Inkling(PlainText(item["summary"]) + PlainText(item["content"])));
      Response& response = session_.response;
      const bool ended = session_.run->awaits_results() ? response.counted && response.answered
                                                        : response.counted || response.answered;
      Respond(reply, {.id = id, .delegates = item["name"].is("spawn_agent")},
              response.spoke && ended);
      response.spoke = true;
    } else {
      return false;
    }
    return true;
  }

  // No turn takes two counts, since another file may hold one of them without the other.
  void Count(const Tokens& tokens) {
    Response& response = session_.response;
    if (response.has_usage && session_.run->awaits_results()) return Spend(tokens, "response");
    formats::Reply reply;
    reply.usage = tokens.usage;
    Respond(reply, {.id = tokens.id, .usage_id = tokens.id}, response.has_usage);
    response.has_usage = true;
    response.counted = response.spoke;
  }

  void Spend(const Tokens& tokens, std::string_view purpose) {
    session_.run->Spend(json::Value(session_.model).String(), tokens.usage, purpose, tokens.id);
  }

  void SpendUnplaced(std::string_view purpose) {
    const Tokens tokens = std::exchange(session_.unplaced, {});
    if (!tokens.id.empty()) session_.recorded = tokens.id;
    Spend(tokens, purpose);
  }

  // Later versions write one for each response, also for a compaction's, which has no token_count.
  void ReadUsageRecord(const Usage& usage) {
    const Tokens tokens = Named(usage);
    if (!IsSpent(usage) || tokens.id == session_.recorded || tokens.id == session_.unplaced.id)
      return;
    SpendUnplaced("response");
    const Response& response = session_.response;
    if (!response.spoke || response.has_usage || response.over || !session_.run->has_turn()) {
      session_.unplaced = tokens;
      return;
    }
    session_.recorded = tokens.id;
    Count(tokens);
  }

  void ReadTokenCount(const json::Object& info) {
    const json::Value total = info["total_token_usage"];
    if (!total || json::Equal(total, json::Value(session_.total_usage))) return;
    const bool first = std::exchange(session_.total_usage, total.text()).empty();
    const Tokens tokens = Named(CodexUsage(info["last_token_usage"]));
    // A fork may begin with the count of a response that only its parent holds.
    const bool inherited = first && session_.fork && !session_.run->has_turn() &&
                           TokensOf(total["output_tokens"]) > tokens.usage.output;
    if (inherited || !IsSpent(tokens.usage) || std::exchange(session_.recorded, "") == tokens.id)
      return;
    if (tokens.id == session_.unplaced.id) session_.unplaced = {};
    Count(tokens);
  }

  Runs& runs_;
  Files& files_;
  const bool early_;
  Session session_;
  std::set<std::string> bases_;
  Recent<bool> failed_;
};

}  // namespace

const LineFormat kCodex = {kCodexName, IsCodexRecord, NewReader<CodexReader>};
const LineFormat kEarlyCodex = {kCodexName, IsEarlyCodexHeader, NewReader<CodexReader>, false};

}  // namespace oncelog::history
