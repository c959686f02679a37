#include <sys/stat.h>
#include <unistd.h>

#include "tools/cli/command.h"

namespace oncelog::cli {
namespace {

// A file that the shell has just made for the export is to be its owner's alone, as the store is.
void MakeOutputPrivate() {
  struct stat file {};
  if (fstat(STDOUT_FILENO, &file) == 0 && S_ISREG(file.st_mode) && file.st_size == 0)
    fchmod(STDOUT_FILENO, file.st_mode & S_IRWXU);
}

Result<void> ExportRun(Api& api, const std::string& run) {
  for (const bool blobs : {false, true}) {
    if (auto exported = ForEachExported(api, run, PrintJson, blobs); !exported) return exported;
  }
  if (std::fflush(stdout) != 0) return Fail(Code::kIo, "the export could not be written");
  return {};
}

struct Export : Remote {
  const Words& runs = Option<Words>("RUN", "The runs' ids");
  const bool& all = Flag("--all", "Every run", {Excludes("RUN")});

  Result<int> Run() {
    if (!all && runs.empty()) return Misused("name the runs, or use `oncelog export --all`");
    MakeOutputPrivate();
    int status = 0;
    bool going_on = true;
    // Standard output is the export, so an error is never printed there.
    const auto check = [&](const auto& result) {
      if (result) return going_on;
      Complain(result.error().message);
      status = 1;
      return going_on =
                 result.error().code == Code::kNoSuchRun || result.error().code == Code::kErased;
    };
    for (const std::string& run : runs) {
      if (!check(ExportRun(api, run))) return status;
    }
    const auto export_run = [&](json::Value run) {
      return check(ExportRun(api, run["run"].String()));
    };
    // Triggers come last: once imported they fire, and must find their runs in place.
    for (const char* prefix : {"", "oncelog:canonical", "oncelog:redacted", "oncelog:trigger:"}) {
      if (all && going_on)
        check(ForEachListed(api, {"/v1/runs?" + Parameter("prefix", prefix), "runs"}, export_run));
    }
    return status;
  }
};
const Listed<Export> kExport(Group::kCopy, "export",
                             "Write runs as JSON Lines, for `import` to read",
                             {"export order-42 > order-42.jsonl",
                              "export --all | oncelog import --url http://127.0.0.1:7448"});

}  // namespace
}  // namespace oncelog::cli
