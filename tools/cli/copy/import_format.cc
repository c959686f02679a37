#include "tools/cli/copy/import_format.h"

namespace oncelog::cli {
namespace {

// How many records are looked at for one that shows the format, unless the user has named it.
constexpr std::size_t kRecogniseRecordsMax = 10'000;

bool IsExported(const json::Object& record) {
  return record["run"] && record["seq"] && record["type"] && record["hash"];
}

// An export or an agent's history.
std::optional<Recognised> RecogniseRecords(RecordFile& file, std::string_view format) {
  const auto may_be = [&](std::string_view name) { return format.empty() || format == name; };
  bool bookkeeping = false;
  bool other = false;
  for (std::size_t seen = 0; seen < kRecogniseRecordsMax || !format.empty(); ++seen) {
    const auto record = file.Next(kJsonDepthMax);
    if (!record) {
      const bool silent = bookkeeping && !other && may_be(history::kClaudeCode.name);
      return silent ? std::optional(Recognised()) : std::nullopt;
    }
    if (!*record) continue;
    const json::Object fields{json::Value(**record)};
    if (may_be("oncelog") && IsExported(fields)) return Recognised{Recognised::kExport};
    for (const auto* known : history::kLineFormats) {
      if (may_be(known->name) && known->recognises(fields))
        return Recognised{Recognised::kHistory, **record, known};
    }
    (history::IsClaudeCodeBookkeeping(fields) ? bookkeeping : other) = true;
  }
  return std::nullopt;
}

bool HasMessageLine(RecordFile& file) {
  file.Rewind();
  while (const auto record = file.Next(kRecordDepthMax)) {
    if (*record && history::IsMessageList(json::Value('[' + **record + ']'))) return true;
  }
  return false;
}

// Codex's earliest items pass for messages, so its header decides.
bool IsList(json::Value document) {
  return history::IsMessageList(document) &&
         !history::kEarlyCodex.recognises(json::Object(document.At("/0")));
}

// A list's items. Early versions of Gemini CLI and of Codex wrote one object instead.
std::vector<json::Value> RecordsIn(json::Value document) {
  if (!document.is_object()) return document.Items();
  const json::Object fields(document);
  if (history::kGeminiCli.recognises(fields)) return {document};
  if (!fields["session"].is_object()) return {};
  std::vector<json::Value> records = fields["items"].Items();
  records.insert(records.begin(), fields["session"]);
  return records;
}

// With `unwrap`, the records of a history may have been gathered into one document.
Result<Recognised> RecogniseAny(RecordFile& file, std::string_view format, bool unwrap) {
  const bool lists = format.empty() || format == "openai-chat" || format == "anthropic" ||
                     format == "cline" || format == "amp";
  if (format.empty() || !lists) {
    std::optional<Recognised> found = RecogniseRecords(file, format);
    if (auto read = file.status(); !read) return Fail(read);
    if (found) return std::move(*found);
  }
  file.Rewind();
  const auto first = file.Next(kRecordDepthMax);
  if (!first) return Recognised{Recognised::kNoHistory, "it is empty"};
  const json::Value head = *first ? json::Value(**first) : json::Value();
  if (lists && IsList(head)) return Recognised{Recognised::kListPerLine};

  Recognised other{Recognised::kNoHistory,
                   !format.empty()
                       ? fmt::format("it has no record of the format {}", format)
                       : "it is no history of an agent that oncelog knows, no list of OpenAI's or "
                         "Anthropic's messages, and no export of oncelog"};
  if (!lists && !unwrap) return other;
  Result<std::string> whole = file.Whole();
  if (!whole) return Fail(whole);
  if (lists && head["role"] && HasMessageLine(file)) return Recognised{Recognised::kMessagePerLine};
  whole = json::Parse(*whole, kRecordDepthMax);
  if (!whole && !head) return Fail(whole);
  const json::Value list = whole ? json::Value(*whole) : json::Value();
  if (lists && IsList(list)) return Recognised{Recognised::kList, *whole};
  if (const std::vector<json::Value> records = RecordsIn(list);
      unwrap && !records.empty() && records.front().is_object()) {
    Result<RecordFile> lines = RecordFile::Of(records);
    if (!lines) return Fail(lines);
    file = std::move(*lines);
    return RecogniseAny(file, format, false);
  }
  return other;
}

}  // namespace

Result<Recognised> Recognise(RecordFile& file, std::string_view format) {
  return RecogniseAny(file, format, true);
}

}  // namespace oncelog::cli
