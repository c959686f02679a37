#pragma once

#include <CLI/CLI.hpp>
#include <algorithm>
#include <functional>

#include "base/limits.h"
#include "base/text.h"
#include "tools/cli/commands.h"

namespace oncelog::cli {

// The command line. The files words_*.cc give its words; the commands are in the files beside them.
class Program {
 public:
  Program();
  int Run(int count, char** words);

 private:
  static std::string Examples(std::initializer_list<std::string_view> examples) {
    std::string text = "Examples:";
    for (const std::string_view example : examples) text += fmt::format("\n  oncelog {}", example);
    return text;
  }

  // Adds a command, or with two words one of a group. Its options live as long as the program, and
  // go to `act` if it is chosen.
  template <class Options, class Act>
  std::pair<CLI::App&, Options&> Command(const std::string& name, const std::string& about,
                                         std::initializer_list<std::string_view> examples,
                                         Act act) {
    const auto options = std::make_shared<Options>();
    const std::size_t space = name.find(' ');
    CLI::App& group =
        space == std::string::npos ? app_ : *app_.get_subcommand(name.substr(0, space));
    CLI::App& command =
        *group.add_subcommand(name.substr(space + 1), about)->footer(Examples(examples));
    command.add_flag("--json", json_, "Print JSON, for programs");
    command.callback([this, options, act] { action_ = [options, act] { return act(*options); }; });
    return {command, *options};
  }

  // The same, for one that talks to a server.
  template <class Options, class Act>
  std::pair<CLI::App&, Options&> Remote(const std::string& name, const std::string& about,
                                        std::initializer_list<std::string_view> examples, Act act) {
    auto added = Command<Options>(name, about, examples, [this, act](const Options& options) {
      const std::string fallback =
          FromEnvironment("ONCELOG_URL").value_or(std::string(kDefaultUrl));
      Session session{Api(url_.empty() ? fallback : url_), json_, !url_.empty()};
      return act(session, options);
    });
    added.first.add_option(
        "--url", url_,
        fmt::format("The server, or several with commas; else ONCELOG_URL, else {}", kDefaultUrl));
    return added;
  }

  static std::optional<std::string> FromEnvironment(const char* name) {
    const char* url = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): no threads yet.
    return url != nullptr && *url != '\0' ? std::optional<std::string>(url) : std::nullopt;
  }

  // An empty value must not pass as none: it may be a variable that was never set.
  static std::string NotEmpty(const std::string& text) {
    return text.empty() ? "must not be empty" : "";
  }
  static std::string AnId(const std::string& text) {
    return IsId(text) ? "" : fmt::format("must be {}", kIdRule);
  }

  static CLI::Option* AsDuration(CLI::Option* option) {
    const std::map<std::string, std::int64_t> units = {
        {"ms", 1}, {"s", 1000}, {"m", 60'000}, {"h", 3'600'000}, {"d", 86'400'000}};
    // CLI11 would take a bare unit, as from a variable that was never set, for 1 of it.
    const CLI::Validator counted(
        [](const std::string& text) {
          return text.find_first_of("0123456789") == 0 ? "" : "must begin with a number";
        },
        "");
    return option
        ->transform(
            CLI::AsNumberWithUnit(units, CLI::AsNumberWithUnit::UNIT_REQUIRED).description(""))
        ->transform(counted)
        ->check(CLI::Range(std::int64_t{1}, kIntegerMax).description(""));
  }

  void AddServe();
  void AddDemo();
  void AddReading();
  void AddSearching();
  void AddWriting();
  void AddApprovals();
  void AddTriggers();
  void AddRewinding();
  void AddTransfer();
  void AddSinks();
  void AddMcp();
  void AddErasing();
  void AddBackups();
  void AddProofs();
  void AddToken();
  void AddBench();

  CLI::App app_{
      "A log for agent runs that tells \"done\" from \"maybe done\" after a crash, and settles it.",
      "oncelog"};
  std::function<Result<int>()> action_;
  bool json_ = false;
  std::string url_;
};

}  // namespace oncelog::cli
