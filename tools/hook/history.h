#pragma once

#include <filesystem>
#include <map>

#include "base/io/process.h"
#include "tools/client/api.h"

namespace oncelog::hook {

// Whether a command that exits with this status has had its say, and was not timed out or killed.
bool IsOwnExit(std::string_view status);

// A session's files, which Claude Code writes about 100 ms late.
class History {
 public:
  // What the files say of a tool use.
  struct Sighting {
    enum Kind : std::uint8_t {
      kStarted,  // Only some are marked so.
      kAnswered,
      kDenied,
      kInterrupted,
      // Of one that went on in the background.
      kCompleted,
      kFailed,
      kStopped,
    };
    std::string use;
    Kind kind;
  };

  // It passes over what the session's own file holds already.
  History(std::string url, std::filesystem::path file);

  void Watch(json::Value agent);
  // From what the files have gained.
  std::vector<Sighting> Read();

  // Begins an import beside us, unless one is under way. Returns whether it has.
  bool Import();
  void AwaitImport();

 private:
  std::filesystem::path AgentsFolder() const;

  const std::string url_;
  const std::filesystem::path file_;
  std::map<std::filesystem::path, std::streamoff> read_;
  std::unique_ptr<Process> import_;
};

}  // namespace oncelog::hook
