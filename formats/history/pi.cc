// Pi's session files.
#include "formats/history/readers.h"
#include "formats/history/recent.h"

namespace oncelog::history {
namespace {

constexpr std::string_view kPiName = "pi";

bool IsPiHeader(const json::Object& record) {
  return record["type"].is("session") && record["id"] && record["cwd"];
}

// Only Anthropic's thinking is stored whole enough to go back to its provider.
std::string PiThinking(json::Value value, json::Value api) {
  const json::Object block(value);
  const json::Value signature = block["thinkingSignature"];
  if (!api.is("anthropic-messages") || !signature) return formats::OpaqueBlock(kPiName, value);
  const std::string own = block["redacted"].is_true()
                              ? json::ObjectOf("type", "redacted_thinking", "data", signature)
                              : json::ObjectOf("type", "thinking", "thinking", block["thinking"],
                                               "signature", signature);
  return formats::OpaqueBlock("anthropic", json::Value(own));
}

// What the model is shown of a command that the person ran.
std::string PiCommand(const json::Object& message) {
  std::string text =
      fmt::format("$ {}\n{}", message["command"].String(), message["output"].String());
  if (const std::int64_t code = message["exitCode"].Integer().value_or(0); code != 0)
    text += fmt::format("\n[exit code {}]", code);
  return json::Quoted(message["cancelled"].is_true() ? text + "\n[cancelled]" : text);
}

Usage PiUsage(json::Value value) {
  const json::Object usage(value);
  return {TokensOf(usage["input"]), TokensOf(usage["output"]), TokensOf(usage["cacheRead"]),
          TokensOf(usage["cacheWrite"])};
}

fb::Outcome PiOutcome(const json::Object& message) {
  if (!message["isError"].is_true()) return fb::Outcome::done;
  const std::string text = PlainText(message["content"]);
  const bool aborted = text.ends_with("Command aborted") || text.ends_with("Operation aborted") ||
                       text.ends_with("operation was aborted");
  return aborted ? fb::Outcome::unknown : fb::Outcome::failed;
}

void ReadPiResponse(const json::Object& record, const json::Object& message, Recorder& run) {
  run.Request(message["model"]);
  formats::Reply reply;
  if (message["content"].is_string()) reply.Add(formats::TextBlock(message["content"]));
  for (const json::Value value : message["content"].Items()) {
    const json::Object block(value);
    if (block["type"].is("toolCall")) {
      reply.Add({.name = block["name"],
                 .provider_id = block["id"],
                 .arguments = block["arguments"],
                 .format = kPiName});
    } else {
      reply.Add(block["type"].is("thinking") ? PiThinking(value, message["api"])
                                             : BlockOf(value, kPiName));
    }
  }
  const json::Value reason = message["stopReason"];
  if (reason.is("length")) reply.stop = fb::Stop::length;
  if (reason.is("aborted") || reason.is("error")) reply.stop = fb::Stop::error;
  if (message["errorMessage"]) run.Keep("x.error", message["errorMessage"]);
  const json::Object usage(message["usage"]);
  reply.usage = PiUsage(message["usage"]);
  // A fork keeps an entry's times, but an upgrade of the file gives it another id.
  const json::Value at = message["timestamp"] ? message["timestamp"] : record["timestamp"];
  run.Respond(
      reply,
      {.id = at ? SourceId(kPiName, at.text(), Inkling(json::Canonical(message["content"]))) : "",
       .cost_usd = usage["cost"]["total"].Number().value_or(0),
       .never_ran = reply.stop == fb::Stop::error});
  run.Close();
}

class PiReader : public Reader {
 public:
  PiReader(Runs& runs, Files& files, const json::Object& first)
      : runs_(runs), files_(files), run_(&Open(first)) {}

  void Read(json::Value record, const Hash& digest) override {
    const json::Object fields(record);
    if (IsPiHeader(fields)) run_ = &Open(fields);
    Recorder& run = *run_;
    const std::uint64_t number = run.Begin(digest, fields["timestamp"]);
    if (fields["id"]) numbers_.Put(fields["id"].text(), number);

    const json::Object message(fields["type"].is("message") ? fields["message"] : json::Value());
    const json::Value role = message["role"];
    if (message["model"]) model_ = message["model"].String();
    if (fields["modelId"]) model_ = fields["modelId"].String();
    if (role.is("user")) {
      run.User(json::Value(ContentOf(message["content"], kPiName)));
    } else if (role.is("assistant")) {
      ReadPiResponse(fields, message, run);
    } else if (role.is("toolResult")) {
      run.Answer(message["toolCallId"], json::Value(ContentOf(message["content"], kPiName)),
                 PiOutcome(message), record);
    } else if (role.is("bashExecution") && !message["excludeFromContext"].is_true()) {
      run.User(json::Value(PiCommand(message)), "command");
    } else if (IsOneOf(role, {"custom", "hookMessage"})) {
      run.User(json::Value(ContentOf(message["content"], kPiName)), "extension");
    } else if (fields["type"].is("custom_message")) {
      run.User(json::Value(ContentOf(fields["content"], kPiName)), "extension");
    } else if (fields["type"].is("branch_summary")) {
      Summarise(fields, "branch_summary");
      run.User(json::Value(ContentOf(fields["summary"], kPiName)), kPiName);
    } else if (fields["type"].is("compaction")) {
      const std::uint64_t* named = numbers_.Find(fields["firstKeptEntryId"].text());
      const auto index =
          static_cast<std::uint64_t>(fields["firstKeptEntryIndex"].Integer().value_or(kIntegerMax));
      Summarise(fields, "compaction");
      // Record 0 is the header, so keeping from 1 keeps all.
      run.Compact(json::Value(ContentOf(fields["summary"], kPiName)),
                  std::max<std::uint64_t>(named != nullptr ? *named : index, 1));
    } else {
      run.Keep("x.record", record);
    }
  }

 private:
  // The tokens that a summary took, where the entry has them.
  void Summarise(const json::Object& entry, std::string_view purpose) {
    run_->Close();
    run_->Spend(model_, PiUsage(entry["usage"]), purpose,
                SourceId(kPiName, entry["timestamp"].text(), Inkling(entry["summary"].String())));
  }

  // A fork names its parent's file, which is called TIME_ID unless someone has renamed it.
  std::string ParentOf(const json::Object& header) {
    std::string name = header[header["parentSession"] ? "parentSession" : "branchedFrom"].String();
    name.erase(0, name.find_last_of("/\\") + 1);
    std::string id = StemOf(name).substr(StemOf(name).find('_') + 1);
    files_.Read(files_.path().parent_path() / name, [&](json::Value first) {
      if (IsPiHeader(json::Object(first))) id = first["id"].String();
      return false;
    });
    return id.empty() ? "" : RunNamed(kPiName, id);
  }

  Recorder& Open(const json::Object& header) {
    return runs_.Open({.run = RunNamed(kPiName, header["id"]),
                       .source = kPiName,
                       .parent = ParentOf(header),
                       .directory = header["cwd"].String(),
                       .look_back = kLookBack});
  }

  Runs& runs_;
  Files& files_;
  Recorder* run_;
  Recent<std::uint64_t> numbers_;
  std::string model_;
};

}  // namespace

const LineFormat kPi = {kPiName, IsPiHeader, NewReader<PiReader>};

}  // namespace oncelog::history
