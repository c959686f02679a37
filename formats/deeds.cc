#include "formats/deeds.h"

#include <fmt/format.h>
#include <boost/algorithm/string.hpp>
#include <span>

#include "base/text.h"

namespace oncelog::formats {
namespace {

using Targets = std::vector<std::string>;
using Keys = std::span<const std::string_view>;

// Each name is in lower case, without "_" and "-", between spaces.
constexpr std::array<std::pair<Deed::Kind, std::string_view>, 4> kToolsOfKind = {{
    {Deed::kCommand,
     " bash powershell shell localshell shellcommand exec execcommand container.exec unifiedexec "
     "writestdin writebash writepowershell runshellcommand runterminalcmd runterminalcommand "
     "executecommand runcommand runcommands "},
    {Deed::kRead,
     " read readfile readfiles readmanyfiles view viewimage notebookread ls listdir listdirectory "
     "listfiles listcodedefinitionnames glob globfilesearch find finder filesearch grep rg "
     "grepfiles "
     "grepsearch searchfiles searchfilecontent codebasesearch searchcodebase semanticsearch "},
    {Deed::kEdit,
     " edit multiedit editfile editor notebookedit editnotebook write writefile writetofile create "
     "createfile replace replaceinfile searchreplace strreplace strreplaceeditor "
     "strreplacebasededittool texteditor applypatch applydiff undoedit formatfile delete "
     "deletefile "},
    {Deed::kWeb, " webfetch websearch googlewebsearch readwebpage fetchwebcontent browseraction "},
}};

// Where an input has its target, the likeliest first.
constexpr auto kCommandKeys =
    std::to_array<std::string_view>({"command", "cmd", "commands", "action", "chars", "input"});
constexpr auto kFileKeys = std::to_array<std::string_view>(
    {"file_path", "path", "filePath", "absolute_path", "target_file", "notebook_path",
     "target_notebook", "filename", "file_paths", "paths", "files", "operation"});
constexpr auto kSearchKeys = std::to_array<std::string_view>(
    {"dir_path", "target_directory", "relative_workspace_path", "pattern", "glob_pattern",
     "filePattern", "include", "query", "queries"});
constexpr auto kWebKeys =
    std::to_array<std::string_view>({"url", "urls", "requests", "query", "search_term", "objective",
                                     "queries", "action", "prompt"});

Deed::Kind KindOfTool(std::string_view tool) {
  if (tool.starts_with("functions.")) tool.remove_prefix(tool.find('.') + 1);
  if (tool.find(' ') != std::string_view::npos) return Deed::kOther;
  std::string name = boost::to_lower_copy(fmt::format(" {} ", tool));
  std::erase_if(name, [](char letter) { return letter == '_' || letter == '-'; });
  for (const auto& [kind, names] : kToolsOfKind) {
    if (names.find(name) != std::string_view::npos) return kind;
  }
  return Deed::kOther;
}

// The texts that `value` is or lists. Of an object, those under the first key that has any.
Targets TextsUnder(json::Value value, Keys keys) {
  Targets texts;
  if (value.is_string() && !IsBlank(value.String())) texts.push_back(value.String());
  for (const json::Value item : value.Items())
    std::ranges::move(TextsUnder(item, keys), std::back_inserter(texts));
  if (!value.is_object()) return texts;
  const json::Object members(value);
  for (const auto* key = keys.data(); key != keys.data() + keys.size() && texts.empty(); ++key)
    texts = TextsUnder(members[*key], keys);
  return texts;
}

// The files that a patch in Codex's form names.
Targets FilesOfPatch(std::string_view patch) {
  Targets files;
  for (std::size_t from = 0; from < patch.size();) {
    const std::size_t end = std::min(patch.find('\n', from), patch.size());
    const std::string_view line = patch.substr(from, end - from);
    from = end + 1;
    for (const std::string_view head :
         {"*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "}) {
      if (line.starts_with(head))
        files.push_back(boost::trim_copy(std::string(line.substr(head.size()))));
    }
  }
  return files;
}

// One line for a list of arguments. What a shell is given to run stands for itself.
std::string CommandOfArguments(const Targets& words) {
  const bool script =
      words.size() >= 3 && (words[0].ends_with("sh") || boost::icontains(words[0], "powershell") ||
                            words[0].ends_with("pwsh.exe"));
  if (script) {
    const std::string& flag = words[words.size() - 2];
    if (flag == "-c" || flag == "-lc" || boost::iequals(flag, "-Command")) return words.back();
  }
  std::string line;
  for (const std::string& word : words) {
    const bool plain = word.find_first_of(" \t\n'\"\\$`|&;<>()*?") == std::string::npos;
    line += line.empty() ? "" : " ";
    line += plain ? word : '\'' + boost::replace_all_copy(word, "'", R"('\'')") + '\'';
  }
  return line;
}

// Codex applies a patch by itself if it is the whole command, after a cd at most.
Targets FilesOfPatchCommand(std::string_view command) {
  if (const std::size_t next = command.find(" && ");
      command.starts_with("cd ") && next < command.find('\n'))
    command.remove_prefix(next + 4);
  const bool patch = command.starts_with("apply_patch ") || command.starts_with("applypatch ");
  return patch ? FilesOfPatch(command) : Targets();
}

Deed DeedWith(Deed::Kind kind, const Targets& targets) {
  if (targets.empty()) return {};
  const std::string all = fmt::to_string(fmt::join(targets, "\n"));
  const std::size_t bytes_max = kind == Deed::kEdit ? 64 * kKiB : 4 * kKiB;
  if (all.size() <= bytes_max) return {kind, all};
  // Between words, since no pattern would find the half of a credential.
  return {kind, all.substr(0, all.find_last_of(" \n", bytes_max) + 1) + "…"};
}

Deed CommandDeed(json::Value input) {
  Targets commands = TextsUnder(input, kCommandKeys);
  if (input["command"].is_array() || input["cmd"].is_array() ||
      input["action"]["command"].is_array()) {
    if (commands.size() == 2 && commands[0] == "apply_patch")
      return DeedWith(Deed::kEdit, FilesOfPatch(commands[1]));
    if (!commands.empty()) commands = {CommandOfArguments(commands)};
  }
  const Targets files = commands.size() == 1 ? FilesOfPatchCommand(commands[0]) : Targets();
  return files.empty() ? DeedWith(Deed::kCommand, commands) : DeedWith(Deed::kEdit, files);
}

Deed EditDeed(json::Value input) {
  if (const Targets files = input.is_object() ? TextsUnder(input, kFileKeys) : Targets();
      !files.empty())
    return DeedWith(input["command"].is("view") ? Deed::kRead : Deed::kEdit, files);
  constexpr auto kPatchKeys = std::to_array<std::string_view>({"input", "patch", "patchText"});
  const Targets patch = TextsUnder(input, kPatchKeys);
  return DeedWith(Deed::kEdit, patch.empty() ? patch : FilesOfPatch(patch[0]));
}

}  // namespace

Deed DeedOf(std::string_view tool, json::Value input) {
  const Deed::Kind kind = KindOfTool(tool);
  if (kind == Deed::kOther) return {};
  if (kind == Deed::kCommand) return CommandDeed(input);
  if (kind == Deed::kEdit) return EditDeed(input);
  if (kind == Deed::kWeb) return DeedWith(kind, TextsUnder(input, kWebKeys));
  const Targets files = TextsUnder(input, kFileKeys);
  return DeedWith(kind, files.empty() ? TextsUnder(input, kSearchKeys) : files);
}

}  // namespace oncelog::formats
