// Gemini CLI's chat recordings.
#include "formats/history/readers.h"
#include "formats/history/recent.h"

namespace oncelog::history {
namespace {

constexpr std::string_view kGeminiCliName = "gemini-cli";

bool IsGeminiHeader(const json::Object& record) {
  return record["sessionId"].is_string() && record["projectHash"].is_string();
}

Prompt SplitGemini(std::string_view text) {
  if (BeginsWithAny(text, {"<session_context>", "<hook_context>", "<state_snapshot>", "System: ",
                           "This is the Gemini CLI.", "Here is the user's editor context",
                           "Here is a summary of changes in the user's editor context",
                           "--- Content from referenced files ---", "Content from @",
                           "--- End of content ---", "I ran the following shell command:"}))
    return {.before = text};
  return {.typed = text};
}

// Gemini takes one part, or a string, wherever it takes a list of them.
std::vector<json::Value> GeminiParts(json::Value content) {
  if (content.is_array()) return content.Items();
  return content && !content.is("") ? std::vector{content} : std::vector<json::Value>();
}

std::string GeminiBlock(json::Value part) {
  const json::Object fields(part);
  if (fields["functionResponse"]) {
    const json::Value response = fields["functionResponse"]["response"];
    json::Value words = response["output"] ? response["output"] : response["error"];
    if (!words.is_string() || json::Object(response).members().size() > 1) words = response;
    return words.is_string() ? formats::TextBlock(words)
                             : json::ObjectOf("type", "text", "text", words.text());
  }
  if (part.is_string()) return formats::TextBlock(part);
  if (fields["text"].is_string() && !fields["thought"]) return formats::TextBlock(fields["text"]);
  if (const json::Object data(fields["inlineData"]);
      data["mimeType"].is_string() && data["data"].is_string())
    return formats::MediaBlock(data["mimeType"], data["data"]);
  return formats::OpaqueBlock(kGeminiCliName, part);
}

std::string GeminiContent(json::Value content) {
  std::vector<std::string> blocks;
  for (const json::Value part : GeminiParts(content)) blocks.push_back(GeminiBlock(part));
  return ListOf(blocks);
}

fb::Outcome GeminiOutcome(const json::Object& call, std::string_view text) {
  if (call["status"].is("cancelled")) {
    const bool refused = text.find("User denied execution") != std::string_view::npos ||
                         text.find("User did not allow") != std::string_view::npos;
    return refused ? fb::Outcome::failed : fb::Outcome::unknown;
  }
  if (!call["status"].is("success") || !call["name"].is("run_shell_command"))
    return FailedIf(!call["status"].is("success"));
  if (text.find("Command was cancelled by user before it could complete") < 80)
    return fb::Outcome::unknown;
  if (text.find("Command was automatically cancelled") < 80) return fb::Outcome::failed;
  // The tool's own lines are the last, and the command's may say anything.
  for (std::size_t end = 0; (end = text.rfind('\n')) != std::string_view::npos;) {
    const std::string_view line = text.substr(end + 1);
    if (line.starts_with("Exit Code: ")) return FailedIf(line != "Exit Code: 0");
    if (line.starts_with("Signal: ") && line != "Signal: (none)") return fb::Outcome::failed;
    if (!line.empty() &&
        !BeginsWithAny(line, {"Signal: ", "Background PIDs: ", "Process Group", "</"}))
      break;
    text = text.substr(0, end);
  }
  return fb::Outcome::done;
}

// A message is written again whenever it grows. So each of its pieces is read as a record, the
// first time that it is seen, and a recording gives the same run as lines or as one document.
class GeminiReader : public Reader {
 public:
  GeminiReader(Runs& runs, Files& files, const json::Object& first)
      : runs_(runs), files_(files), directory_(FindDirectory(first)), run_(&Open(first)) {}

  void Read(json::Value record, const Hash& digest) override {
    const json::Object fields(record);
    if (IsGeminiHeader(fields)) {
      run_ = &Open(fields);
      for (const json::Value message : fields["messages"].Items()) ReadMessage(message);
    } else if (fields["$set"]) {
      ReadHistory(fields["$set"]["messages"].Items());
    } else if (fields["id"].is_string()) {
      ReadMessage(record);
    } else {
      const Recorder::Mark* mark = prompts_.Find(fields["$rewindTo"].text());
      run_->Begin(digest, {});
      mark != nullptr ? run_->Rewind(*mark) : run_->Keep("x.record", record);
    }
  }

 private:
  bool IsSubAgent() const {
    return files_.path().parent_path().parent_path().filename() == "chats";
  }

  std::string FindDirectory(const json::Object& header) {
    const Files::Path folder = files_.path().parent_path();
    const Files::Path chats = IsSubAgent() ? folder.parent_path() : folder;
    std::string directory(Trimmed(files_.Text(chats.parent_path() / ".project_root")));
    if (directory.empty()) directory = header["directories"].At("/0").String();
    files_.Peek([&](json::Value record) {
      if (!directory.empty()) return false;
      const std::string text = PlainText(record.At("/$set/messages/0/content"));
      directory = Enclosed(text, "**Workspace Directories:**\n  - ", "\n");
      return true;
    });
    return directory;
  }

  std::string FindDelegation(const std::string& parent, json::Value agent) {
    std::string found;
    for (const Files::Path& path : files_.Below(files_.path().parent_path().parent_path())) {
      const std::string stem = StemOf(path);
      if (stem != parent && !stem.ends_with('-' + parent.substr(0, 8))) continue;
      files_.Read(path, [&](json::Value message) {
        for (const json::Object& call : message["toolCalls"].Objects()) {
          if (call["agentId"].text() == agent.text()) found = call["id"].String();
        }
        return found.empty();
      });
    }
    return found;
  }

  Recorder& Open(const json::Object& header) {
    // A sub-agent's file lies in a folder that is named after its parent.
    const std::string parent = IsSubAgent() ? files_.path().parent_path().filename() : "";
    prompter_ = header["kind"].is("subagent") ? "agent" : "";
    if (const std::string id = header["sessionId"].String(); std::exchange(session_, id) != id) {
      seen_ = {};
      prompts_ = {};
      response_.clear();
    }
    return runs_.Open(
        {.run = RunNamed(kGeminiCliName, header["sessionId"]),
         .source = kGeminiCliName,
         .parent = parent.empty() ? "" : RunNamed(kGeminiCliName, parent),
         .parent_call =
             [&] { return parent.empty() ? "" : FindDelegation(parent, header["sessionId"]); },
         .directory = directory_,
         .at = header["startTime"],
         .look_back = kLookBack});
  }

  // Begins a record for that piece, unless it has been read.
  bool Begin(const std::string& piece, json::Value at) {
    if (seen_.Find(piece) != nullptr) return false;
    seen_.Put(piece, run_->Begin(Sha256(piece), at));
    return true;
  }

  // All that the model is shown from now on. It is mostly what is known, though some of that may
  // have a new id.
  void ReadHistory(const std::vector<json::Value>& messages) {
    for (auto next = messages.begin(); next != messages.end(); ++next) {
      const json::Object message(*next);
      const std::string id = message["id"].String();
      const std::string text = PlainText(message["content"]);
      if (seen_.Find(id) != nullptr) continue;
      if (text.find("<state_snapshot>") != std::string::npos && !response_.empty()) {
        std::uint64_t keep_from = UINT64_MAX;
        for (const json::Value kept : std::span(next, messages.end())) {
          if (const std::uint64_t* number = seen_.Find(kept["id"].String()))
            keep_from = std::min(keep_from, *number);
        }
        Begin(id, message["timestamp"]);
        run_->Compact(json::Value(json::Quoted(text)), keep_from);
      } else if (message["model"] || (message["type"].is("user") && response_.empty())) {
        ReadMessage(*next);
      } else {
        Begin(id, message["timestamp"]);
        run_->Keep("x.record", *next);
      }
    }
  }

  void ReadMessage(json::Value value) {
    const json::Object message(value);
    const std::string id = message["id"].String();
    if (message["type"].is("gemini")) return ReadResponse(id, message);
    const std::vector<json::Value> parts = GeminiParts(message["content"]);
    const auto answers = [](json::Value part) { return !part["functionResponse"].missing(); };
    if (std::ranges::any_of(parts, answers)) {
      // An echo of the calls' own results, where those were recorded.
      if (seen_.Find(id) == nullptr) seen_.Put(id, UINT64_MAX);
      for (const json::Value part : parts) {
        const json::Value call = part["functionResponse"]["id"];
        if (!call || seen_.Find("answered " + call.String()) != nullptr) continue;
        if (!Begin("echo " + call.String(), message["timestamp"])) continue;
        run_->Answer(call, json::Value(GeminiContent(part)),
                     FailedIf(!part["functionResponse"]["response"]["error"].missing()), part);
      }
      return;
    }
    if (!Begin(id, message["timestamp"])) return;
    if (!message["type"].is("user")) return run_->Keep("x.record", value);
    open_ = false;
    auto mark = Say(*run_, json::Value(GeminiContent(message["content"])),
                    {kGeminiCliName, SplitGemini}, prompter_);
    if (mark) prompts_.Put(message["id"].text(), std::move(*mark));
  }

  void Respond(const std::string& id, const json::Object& message, const formats::Reply& reply,
               bool delegates = false) {
    if (response_ != id || !open_ || !run_->has_turn()) run_->Request(message["model"]);
    response_ = id;
    open_ = true;
    run_->Respond(reply, {.id = IsUnique(message["id"]) ? SourceId(id) : SourceId(session_, id),
                          .delegates = delegates});
  }

  void ReadResponse(const std::string& id, const json::Object& message) {
    const json::Value at = message["timestamp"];
    if (Begin(id, at)) {
      formats::Reply reply;
      for (const json::Value thought : message["thoughts"].Items())
        reply.Add(formats::OpaqueBlock(kGeminiCliName, thought));
      for (const json::Value part : GeminiParts(message["content"])) {
        if (!part["functionCall"]) reply.Add(GeminiBlock(part));
      }
      Respond(id, message, reply);
    }
    if (const json::Object tokens(message["tokens"]);
        message["tokens"] && Begin(id + " tokens", at)) {
      formats::Reply reply;
      reply.usage = LessCached({TokensOf(tokens["input"]) + TokensOf(tokens["tool"]),
                                TokensOf(tokens["output"]) + TokensOf(tokens["thoughts"]),
                                TokensOf(tokens["cached"])});
      Respond(id, message, reply);
    }
    std::size_t number = 0;
    for (const json::Value value : message["toolCalls"].Items()) {
      const json::Object call(value);
      const std::string piece = fmt::format("{} call {}", id, ++number);
      if (Begin(piece, at)) {
        formats::Reply reply;
        reply.Add({.name = call["name"],
                   .provider_id = call["id"],
                   .input = call["args"],
                   .format = kGeminiCliName});
        Respond(id, message, reply, static_cast<bool>(call["agentId"]));
      }
      if (!IsOneOf(call["status"], {"success", "error", "cancelled"}) ||
          !Begin(piece + " result", call["timestamp"]))
        continue;
      seen_.Put("answered " + call["id"].String(), UINT64_MAX);
      const std::string content = ResultOf(call);
      run_->Answer(call["id"], json::Value(content),
                   GeminiOutcome(call, PlainText(json::Value(content))), value);
    }
  }

  // A call may have been given the results of all its turn's calls.
  static std::string ResultOf(const json::Object& call) {
    std::vector<std::string> blocks;
    for (const json::Value part : GeminiParts(call["result"])) {
      const json::Value answers = part["functionResponse"]["id"];
      if (!answers || answers.text() == call["id"].text()) blocks.push_back(GeminiBlock(part));
    }
    return ListOf(blocks);
  }

  Runs& runs_;
  Files& files_;
  const std::string directory_;
  std::string session_;
  std::string_view prompter_;
  Recent<std::uint64_t> seen_;  // Each piece's record.
  Recent<Recorder::Mark> prompts_;
  std::string response_;  // The id of the last,
  bool open_ = false;     // and whether no prompt has followed it.
  Recorder* run_;
};

}  // namespace

const LineFormat kGeminiCli = {kGeminiCliName, IsGeminiHeader, NewReader<GeminiReader>};

}  // namespace oncelog::history
