#include "tools/hook/history.h"

#include <cstring>
#include <fstream>

#include "base/text.h"

namespace oncelog::hook {
namespace {

namespace fs = std::filesystem;
using Sighting = History::Sighting;

// From this version on, the result of a tool that was running says so.
constexpr const char* kTellsInterruptions = "2.1.358";

std::string Tagged(const std::string& text, std::string_view tag) {
  const std::size_t open = text.find(fmt::format("<{}>", tag));
  if (open == std::string::npos) return "";
  const std::size_t begin = open + tag.size() + 2;
  return text.substr(begin, text.find('<', begin) - begin);
}

void AddSightings(const json::Object& record, std::vector<Sighting>& seen) {
  if (record["type"].is("call-started"))
    seen.push_back({record["toolUseId"].String(), Sighting::kStarted});
  if (record["type"].is("queue-operation") && record["operation"].is("enqueue")) {
    const std::string news = record["content"].String();
    const std::string status = Tagged(news, "status");
    Sighting::Kind kind = status == "completed" ? Sighting::kCompleted : Sighting::kStopped;
    const std::string summary = Tagged(news, "summary");  // It ends with the exit status.
    if (status == "failed" && IsOwnExit(summary.substr(summary.rfind(' ') + 1)))
      kind = Sighting::kFailed;
    if (!status.empty()) seen.push_back({Tagged(news, "tool-use-id"), kind});
  }
  if (!record["type"].is("user")) return;
  Sighting::Kind kind = record["toolDenialKind"] ? Sighting::kDenied : Sighting::kAnswered;
  const bool tells = strverscmp(record["version"].String().c_str(), kTellsInterruptions) >= 0;
  if (record["toolCallEnded"] || (kind == Sighting::kDenied && !tells))
    kind = Sighting::kInterrupted;
  for (const json::Value block : record["message"]["content"].Items()) {
    if (block["type"].is("tool_result")) seen.push_back({block["tool_use_id"].String(), kind});
  }
}

}  // namespace

bool IsOwnExit(std::string_view status) {
  const std::optional<std::uint64_t> number = ParseCount(status);
  return number && *number != 124 && *number <= 128;
}

History::History(std::string url, fs::path file) : url_(std::move(url)), file_(std::move(file)) {
  std::error_code missing;
  const std::uintmax_t size = fs::file_size(file_, missing);
  read_[file_] = missing ? 0 : std::streamoff(size);
}

fs::path History::AgentsFolder() const { return fs::path(file_).replace_extension() / "subagents"; }

void History::Watch(json::Value agent) {
  read_.try_emplace(AgentsFolder() / fs::path("agent-" + agent.String() + ".jsonl").filename());
}

std::vector<History::Sighting> History::Read() {
  std::vector<Sighting> seen;
  for (auto& [path, offset] : read_) {
    std::ifstream file(path, std::ios::binary);
    file.seekg(offset);
    for (std::string line; std::getline(file, line) && !file.eof();) {
      offset += std::ssize(line) + 1;
      const std::string text = json::Parse(line).value_or("");
      AddSightings(json::Object(json::Value(text)), seen);
    }
  }
  return seen;
}

bool History::Import() {
  if (import_ && !import_->Poll()) return false;
  std::vector<std::string> command = {"/proc/self/exe", "import", "--json", "--url", url_, "--"};
  std::error_code ignored;
  if (!fs::exists(file_, ignored)) return true;
  command.push_back(file_);
  if (fs::exists(AgentsFolder(), ignored)) command.push_back(AgentsFolder());
  import_ = Process::Start({.command = command}).value_or(nullptr);
  return true;
}

void History::AwaitImport() {
  while (import_ && import_->ReadLine()) {
  }
  import_ = nullptr;
}

}  // namespace oncelog::hook
