#include "tools/hook/history.h"

#include <fstream>

namespace oncelog::hook {

namespace fs = std::filesystem;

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
      const json::Object record{json::Value(text)};
      if (record["type"].is("call-started")) {
        marks_starts_ = true;
        seen.push_back({record["toolUseId"].String(), Sighting::kStarted});
      }
      if (!record["type"].is("user")) continue;
      const bool denied = marks_starts_ && record["toolDenialKind"];
      for (const json::Value block : record["message"]["content"].Items()) {
        if (block["type"].is("tool_result"))
          seen.push_back(
              {block["tool_use_id"].String(), denied ? Sighting::kDenied : Sighting::kAnswered});
      }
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
