#include "base/json_writer.h"
#include "server/serve.h"
#include "tools/cli/children.h"
#include "tools/cli/program.h"

namespace oncelog::cli {

Program::Program() {
  app_.set_version_flag("--version", "oncelog " ONCELOG_VERSION);
  app_.add_flag_callback("--child", BecomeChild)->group("");
  app_.require_subcommand(0, 1);
  app_.footer(Examples({"demo", "serve --data ./oncelog-data", "runs --status interrupted",
                        "show order-42", "settle --help"}));
  AddServe();
  AddDemo();
  AddReading();
  AddSearching();
  AddWriting();
  AddApprovals();
  AddTriggers();
  AddRewinding();
  AddTransfer();
  AddSinks();
  AddMcp();
  AddErasing();
  AddBackups();
  AddProofs();
  AddToken();
  AddBench();
}

int Program::Run(int count, char** words) {
  try {
    app_.parse(count, words);
  } catch (const CLI::ParseError& error) {
    return app_.exit(error) == 0 ? 0 : 2;
  }
  if (!action_) {
    fmt::print(stderr, "{}", app_.help());
    return 2;
  }
  const Result<int> status = action_();
  if (status) return *status;
  const Error& error = status.error();
  fmt::print(stderr, "oncelog: {}\n", Printable(error.message));
  if (json_) fmt::print("{}\n", json::ObjectOf("code", Name(error.code), "detail", error.message));
  return 1;
}

}  // namespace oncelog::cli

// jemalloc's settings. Memory that a large request has freed must soon be given back.
extern "C" {
const char* malloc_conf =
    "dirty_decay_ms:1000,retain:false";  // NOLINT: jemalloc looks for this very name.
}

int main(int count, char** words) {
  try {
    oncelog::server::LogToStandardError();
    return oncelog::cli::Program().Run(count, words);
  } catch (const std::exception& exception) {
    static_cast<void>(std::fprintf(stderr, "oncelog: %s\n", exception.what()));
    return 1;
  }
}
