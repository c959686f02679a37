#include "tools/hook/hook.h"

#include <filesystem>
#include <iostream>

#include "tools/cli/command.h"
#include "tools/client/suggest.h"

namespace oncelog::cli {
namespace {

struct ClaudeCodeHook : Remote {
  const bool& settings =
      Flag("--settings", "Print the settings that install this hook, as it does at a terminal");
  const Words& reads = Option<Words>("--reads", "A further tool that only reads; may be repeated",
                                     {OneAtATime, AnId});

  // With the program's whole path, since Claude Code may have another PATH.
  std::string CommandLine() const {
    std::string line = client::ShellWord(std::filesystem::read_symlink("/proc/self/exe").native()) +
                       " hook claude-code";
    if (api.url() != client::kDefaultUrl) line += " --url " + client::ShellWord(api.url());
    for (const std::string& tool : reads) line += " --reads=" + client::ShellWord(tool);
    return line;
  }

  Result<int> Run() {
    const Result<std::string> reply =
        settings || isatty(STDIN_FILENO) == 1
            ? hook::Settings(CommandLine())
            : hook::Answer(api, std::string(std::istreambuf_iterator<char>(std::cin), {}), reads);
    // Claude Code stops a tool only for the status 2.
    if (!reply) return Misused(reply.error().message);
    fmt::print("{}\n", *reply);
    return 0;
  }
};
const Listing kHook(Group::kStart, "hook", "Guard the tools of Claude Code",
                    {"hook claude-code --settings",
                     "hook claude-code --settings --reads mcp__wiki__search"});
const Listed<ClaudeCodeHook> kClaudeCodeHook(
    Group::kStart, "hook claude-code",
    "Answer one of Claude Code's hooks, or print their settings");

}  // namespace
}  // namespace oncelog::cli
