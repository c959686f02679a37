// The words of the commands that read and write runs.
#include "tools/cli/program.h"

namespace oncelog::cli {

void Program::AddReading() {
  auto [runs, list] = Remote<RunsOptions>(
      "runs", "List runs", {"runs", "runs --status interrupted --label team:billing"}, Runs);
  runs.add_option("--status", list.status, "Only runs with this status")
      ->check(CLI::IsMember({"running", "interrupted", "idle", "ended"}));
  runs.add_option("--label", list.labels, "Only runs with this NAME:VALUE; may be repeated");
  runs.add_option("--prefix", list.prefix, "Only runs whose id begins with this");
  runs.add_option("--limit", list.limit, "At most this many")
      ->check(CLI::PositiveNumber.description(""));

  const auto add_view = [](std::pair<CLI::App&, ViewOptions&> added) {
    added.first.add_option("RUN", added.second.run, "The run's id")->required();
    added.first.add_option("--at", added.second.at, "As it stood at this seq")
        ->check(CLI::Range(std::int64_t{1}, kIntegerMax).description("SEQ"));
  };
  add_view(Remote<ViewOptions>("show", "Say what is done, what may be, and what never started",
                               {"show order-42", "show order-42 --at 17"}, Show));
  add_view(Remote<ViewOptions>("facts", "List a run's facts, with their sources",
                               {"facts order-42"}, Facts));
  add_view(Remote<ViewOptions>("tasks", "List a run's tasks", {"tasks order-42"}, Tasks));
  const auto transcript =
      Remote<ViewOptions>("transcript", "Print a run's messages",
                          {"transcript order-42", "transcript order-42 --at 17 --json",
                           "transcript order-42 --format anthropic"},
                          Transcript);
  add_view(transcript);
  transcript.first
      .add_option("--format", transcript.second.format,
                  "As a provider's request body, as JSON in our words, or as Markdown")
      ->check(CLI::IsMember(
          {"anthropic", "openai-chat", "openai-responses", "gemini", "neutral", "markdown"}));

  auto [events, query] =
      Remote<EventsOptions>("events", "Print a run's events, or all runs'",
                            {"events order-42", "events --follow --type tool.settled",
                             "events order-42 --after 100 --json"},
                            Events);
  events.add_option("RUN", query.run, "The run's id; leave it out for the feed")->check(NotEmpty);
  events.add_option("--after", query.after, "Begin after this seq, or this cursor of the feed");
  events.add_option("--type", query.type, "Only events of this type");
  events.add_option("--limit", query.limit, "At most this many")
      ->check(CLI::PositiveNumber.description(""));
  events.add_flag("-f,--follow", query.follow, "Go on printing new events as they come");

  Remote<int>("alerts", "List the alerts that stand; exits 1 if there are any", {"alerts"},
              [](Session& session, int) { return Alerts(session); });
  Remote<int>("doubts", "List the calls that may have happened, across runs", {"doubts"},
              [](Session& session, int) { return Doubts(session); });
}

void Program::AddWriting() {
  auto [append, batch] =
      Remote<AppendOptions>("append", "Append one event, or a batch from a file or standard input",
                            {R"(append order-42 user.message '{"content":"Go on."}')",
                             "append order-42 --file events.jsonl"},
                            Append);
  append.add_option("RUN", batch.run, "The run's id")->required();
  CLI::Option* type = append.add_option("TYPE", batch.type, "The event's type");
  append.add_option("DATA", batch.data, "Its data, as JSON");
  append.add_option("--id", batch.id, "Its id, which makes a resend safe; else a random one")
      ->needs(type);
  append
      .add_option("--file", batch.file,
                  "One event, a list, or one on each line; - is standard input")
      ->excludes(type);
  append.add_option("--epoch", batch.epoch, "The lease to append under");
  append
      .add_option("--expect-version", batch.expect_version,
                  "Refuse unless the run is at this version")
      ->check(CLI::NonNegativeNumber.description(""));

  auto [recover, run] =
      Remote<std::string>("recover", "Probe a run's calls in doubt; exits 1 if any remain",
                          {"recover order-42"}, Recover);
  recover.add_option("RUN", run, "The run's id")->required();

  auto [settle, word] = Remote<SettleOptions>(
      "settle", "Say what became of a call in doubt",
      {"settle order-42 charge done --content 'Charge ch_1 is in the dashboard'",
       "settle order-42 charge not_done --attempt 1 --reason 'The worker is gone, and there is "
       "no charge'"},
      Settle);
  settle.add_option("RUN", word.run, "The run's id")->required();
  settle.add_option("CALL", word.call, "The call's id, as `show` prints it")->required();
  settle
      .add_option("OUTCOME", word.outcome,
                  "not_done lets it run again; cancelled is for one that never started")
      ->required()
      ->check(CLI::IsMember({"done", "failed", "not_done", "abandoned", "cancelled"}));
  settle.add_option("--attempt", word.attempt, "Refuse unless this is still the latest attempt")
      ->check(CLI::NonNegativeNumber.description(""));
  settle.add_option("--content", word.content, "The result, as text for the model");
  settle.add_option("--value", word.value, "The result, as JSON for the program");
  settle.add_option("--reason", word.reason, "Why, for the record");
}

void Program::AddTransfer() {
  auto [importing, files] = Remote<ImportOptions>(
      "import", "Turn history files into runs, or read an export",
      {"import ~/.claude/projects ~/.codex/sessions", "import --follow ~/.pi/agent/sessions",
       "import runs.jsonl"},
      [](Session& session, const ImportOptions& given) -> Result<int> {
        if (!given.follow || std::ranges::count(given.paths, "-") == 0)
          return Import(session, given);
        fmt::print(stderr, "oncelog: --follow takes files and folders, not standard input\n");
        return 2;
      });
  importing.add_option("PATH", files.paths, "Files and folders; - or none is standard input");
  importing.add_option("--format", files.format, "Else it is recognised from the content")
      ->check(CLI::IsMember({"claude-code", "codex", "pi", "openai-chat", "anthropic", "oncelog"}));
  importing.add_flag("-f,--follow", files.follow, "Go on importing as files appear and grow");

  auto [exporting, runs] = Remote<ExportOptions>(
      "export", "Write runs as JSON Lines, for `import` to read",
      {"export order-42 > order-42.jsonl",
       "export --all | oncelog import --url http://127.0.0.1:7448"},
      [](Session& session, const ExportOptions& given) -> Result<int> {
        if (given.all || !given.runs.empty()) return Export(session, given);
        fmt::print(stderr, "oncelog: name the runs, or use `oncelog export --all`\n");
        return 2;
      });
  CLI::Option* named = exporting.add_option("RUN", runs.runs, "The runs' ids");
  exporting.add_flag("--all", runs.all, "Every run")->excludes(named);
}

}  // namespace oncelog::cli
