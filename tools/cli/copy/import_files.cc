#include "tools/cli/copy/import_files.h"

#include <sys/stat.h>

#include <boost/algorithm/string/case_conv.hpp>

#include "base/clock.h"
#include "tools/cli/copy/import_format.h"
#include "tools/client/api.h"

namespace oncelog::cli {
namespace {

namespace fs = std::filesystem;

bool EndsWithAny(std::string_view name, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings, [&](auto ending) { return name.ends_with(ending); });
}

// In lower case, and without the ending of a compressed file.
std::string PlainName(const fs::path& path) {
  const std::string name = boost::to_lower_copy(path.filename().string());
  return EndsWithAny(name, {".gz", ".zst"}) ? name.substr(0, name.rfind('.')) : name;
}

bool IsJsonName(std::string_view name) { return EndsWithAny(name, {".json", ".jsonl", ".ndjson"}); }

bool LiesBelow(const fs::path& path, std::string_view folder) {
  return std::ranges::count(path.parent_path(), fs::path(folder)) > 0;
}

// Empty for a file that nobody would take for a history.
std::string_view WhyUnreadable(const fs::directory_entry& entry) {
  const std::string name = PlainName(entry.path());
  std::error_code gone;
  if (entry.is_symlink(gone) && entry.is_directory(gone))
    return "it is a link to a folder; name it to have it read";
  if (EndsWithAny(name, {".xz", ".bz2", ".zip", ".7z", ".tar", ".tgz"}))
    return "only .gz and .zst files are unpacked";
  if (name.ends_with(".txt") && LiesBelow(entry.path(), "agent-transcripts"))
    return "Cursor's transcripts in plain text cannot be read";
  return "";
}

void VisitRecords(RecordFile& file, std::size_t count, const history::Files::Visit& visit) {
  file.Rewind();
  for (; count > 0; --count) {
    const auto record = file.Next(kRecordDepthMax);
    if (!record || (*record && !visit(json::Value(**record)))) return;
  }
}

}  // namespace

std::vector<std::string> UsualFolders() {
  const fs::path home = client::FromEnvironment("HOME");
  const auto named = [&](const char* variable, const char* usual) {
    const fs::path given = client::FromEnvironment(variable);
    return !given.empty() ? given : home.empty() ? fs::path() : home / usual;
  };
  std::vector<std::string> folders;
  std::error_code absent;
  const auto add = [&](const fs::path& base, const char* inside) {
    if (!base.empty() && fs::is_directory(base / inside, absent)) folders.push_back(base / inside);
  };
  const auto add_each = [&](const fs::path& base, const char* list, const char* inside) {
    if (base.empty()) return;
    for (const auto& entry : fs::directory_iterator(base / list, absent)) add(entry.path(), inside);
  };
  const fs::path config = named("XDG_CONFIG_HOME", ".config");
  add(named("CLAUDE_CONFIG_DIR", ".claude"), "projects");
  add(config, "claude/projects");
  add(named("CODEX_HOME", ".codex"), "sessions");
  add(named("CODEX_HOME", ".codex"), "archived_sessions");
  add(named("PI_CODING_AGENT_DIR", ".pi/agent"), "sessions");
  add_each(named("GEMINI_CLI_HOME", ""), ".gemini/tmp", "chats");
  add(named("COPILOT_HOME", ".copilot"), "session-state");
  add_each(home, ".cursor/projects", "agent-transcripts");
  add(named("CLINE_DIR", ".cline"), "data/sessions");
  add(named("CLINE_DIR", ".cline"), "data/tasks");
  constexpr const char* kClineTasks = "User/globalStorage/saoudrizwan.claude-dev/tasks";
  add_each(config, "", kClineTasks);
  add_each(home, "Library/Application Support", kClineTasks);
  add_each(home, ".vscode-server", kClineTasks);
  add(named("XDG_DATA_HOME", ".local/share"), "amp/threads");
  return folders;
}

Result<FolderContents> ListFolder(const std::string& folder) {
  FolderContents contents;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error); !error && entry != fs::end(entry);
       entry.increment(error)) {
    std::error_code gone;
    if (IsJsonName(PlainName(entry->path())) && entry->is_regular_file(gone)) {
      contents.files.push_back(entry->path());
    } else if (const std::string_view why = WhyUnreadable(*entry);
               !why.empty() && !IsSideFile(entry->path())) {
      contents.unreadable.emplace_back(entry->path(), why);
    }
  }
  if (error) return Fail(Code::kIo, "a folder in it cannot be read: {}", error.message());
  std::ranges::sort(contents.files);
  return contents;
}

bool IsSideFile(const fs::path& path) {
  const std::string name = PlainName(path);
  const fs::path folder = path.parent_path();
  std::error_code absent;
  // Claude Code's.
  if (name.ends_with(".meta.json") || name == "sessions-index.json" ||
      folder.filename() == "tool-results" ||
      (name == "journal.jsonl" && LiesBelow(path, "workflows")))
    return true;
  // Copilot's: a session's folder also has the files that it worked on.
  if (LiesBelow(path, "session-state") && folder.filename() != "session-state")
    return name != "events.jsonl";
  // Cline's.
  if (name != "api_conversation_history.json" &&
      fs::exists(folder / "api_conversation_history.json", absent))
    return name == "ui_messages.json" || name == "task_metadata.json" ||
           name == "context_history.json" || name == "settings.json";
  return fs::exists(folder / (path.stem().string() + ".messages.json"), absent);
}

void PutParentsFirst(std::vector<std::string>& files) {
  // Codex's names begin with their time, whichever folder they have been moved to.
  std::ranges::stable_sort(files, {}, [](const std::string& path) {
    const std::string_view name = std::string_view(path).substr(path.rfind('/') + 1);
    return name.starts_with("rollout-") ? name : std::string_view();
  });
}

FilesOnDisk::FilesOnDisk(const std::string& path, RecordFile& file, Listings& listings)
    : file_(file), listings_(listings) {
  std::error_code error;
  if (path != "-" && fs::is_regular_file(path, error))
    path_ = fs::absolute(path, error).lexically_normal();
}

void FilesOnDisk::Peek(const Visit& visit) { VisitRecords(file_, 20, visit); }

void FilesOnDisk::Read(const Path& other, const Visit& visit) {
  std::error_code error;
  if (!other.is_absolute() || !fs::is_regular_file(other, error)) return;
  if (Result<RecordFile> file = RecordFile::Open(other)) VisitRecords(*file, SIZE_MAX, visit);
}

std::string FilesOnDisk::Text(const Path& other) {
  std::error_code error;
  if (!other.is_absolute() || !fs::is_regular_file(other, error)) return "";
  Result<RecordFile> file = RecordFile::Open(other);
  return file ? file->Whole().value_or("") : "";
}

const std::vector<fs::path>& FilesOnDisk::Below(const Path& folder) {
  const auto [listing, is_new] = listings_.try_emplace(folder);
  if (!is_new || !folder.is_absolute()) return listing->second;
  if (const auto contents = ListFolder(folder))
    listing->second.assign(contents->files.begin(), contents->files.end());
  return listing->second;
}

std::string FilesOnDisk::ModifiedAt() const {
  struct stat about = {};
  if (stat(path_.c_str(), &about) != 0) return "";
  return json::Quoted(FormatTime(Millis{about.st_mtime} * 1000));
}

}  // namespace oncelog::cli
