// Cursor's agent transcripts. They hold no ids, results, models or usage.
#include <ctime>

#include "base/bytes.h"
#include "formats/history/readers.h"

namespace oncelog::history {
namespace {

constexpr std::string_view kCursorName = "cursor";

bool IsCursorRecord(const json::Object& record) {
  return IsOneOf(record["role"], {"user", "assistant"}) && !record["content"] &&
         record["message"]["content"].is_array();
}

Prompt SplitCursor(std::string_view text) {
  if (const auto prompt = TypedIn("user_query", text)) return *prompt;
  if (BeginsWithAny(text, {"<system_reminder>", "<system_notification>", "<user_info>",
                           "<attached_files>", "<timestamp>"}))
    return {.before = text};
  return {.typed = text};
}

// A prompt may begin with its time, as "Friday, Jul 31, 2026, 5:10 PM (UTC+5:30)". As JSON.
std::string CursorTime(const json::Object& record) {
  if (record["timestamp"] || !record["role"].is("user"))
    return std::string(record["timestamp"].text());
  const std::string text = PlainText(record["message"]["content"]);
  const std::string stamp(Enclosed(text, "<timestamp>", ")</timestamp>"));
  std::tm local = {};
  const char* rest = strptime(stamp.c_str(), "%A, %b %d, %Y, %I:%M %p (UTC", &local);
  if (rest == nullptr) return "";
  std::string offset = *rest == '\0' ? "+00" : rest;
  if (offset.size() == 2 || offset.find(':') == 2) offset.insert(1, "0");
  return json::Quoted(fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:00{}", local.tm_year + 1900,
                                  local.tm_mon + 1, local.tm_mday, local.tm_hour, local.tm_min,
                                  offset));
}

// All else is told by the path: PROJECT/agent-transcripts/SESSION/subagents/AGENT.jsonl.
Origin CursorOrigin(Files& files, const json::Object& first) {
  const Files::Path& path = files.path();
  Origin origin{
      .run = RunNamed(kCursorName,
                      path.empty() ? SourceId(json::Canonical(first["message"])) : StemOf(path)),
      .source = kCursorName};
  if (const Files::Path folder = path.parent_path(); folder.filename() == "subagents") {
    const std::string session = folder.parent_path().filename();
    origin.parent = RunNamed(kCursorName, session);
  }
  for (Files::Path above = path; above.has_relative_path(); above = above.parent_path()) {
    if (above.filename() != "agent-transcripts") continue;
    const Files::Path project = above.parent_path();
    origin.directory = files.Member(project / ".workspace_trusted", "workspacePath");
    // The folder's name is the directory with dashes for slashes, which cannot be undone.
    if (origin.directory.empty()) origin.directory = project.filename();
    break;
  }
  return origin;
}

class CursorReader : public Reader {
 public:
  CursorReader(Runs& runs, Files& files, const json::Object& first)
      : origin_(CursorOrigin(files, first)), run_(runs.Open(origin_)) {}

  void Read(json::Value record, const Hash& digest) override {
    const json::Object fields(record);
    const std::uint64_t number = run_.Begin(digest, json::Value(CursorTime(fields)));
    const json::Value content = fields["message"]["content"];
    if (fields["role"].is("user")) {
      const std::string said = ReadAnthropicResults(content, run_);
      if (said.empty()) return;
      Say(run_, json::Value(said), {kCursorName, SplitCursor},
          origin_.parent.empty() ? "" : "agent");
    } else if (fields["role"].is("assistant")) {
      run_.Request({});
      run_.Respond(ReadAnthropicAssistant(content, run_),
                   {.id = SourceId(origin_.run, std::to_string(number), AsText(digest))});
      run_.Close();
    } else {
      run_.Keep("x.record", record);
    }
  }

 private:
  const Origin origin_;
  Recorder& run_;
};

}  // namespace

const LineFormat kCursor = {kCursorName, IsCursorRecord, NewReader<CursorReader>, false};

}  // namespace oncelog::history
