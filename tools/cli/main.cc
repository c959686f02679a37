// The command line's words. The commands themselves are in the files beside this one.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <functional>

#include "base/json_writer.h"
#include "base/text.h"
#include "server/serve.h"
#include "tools/bench/bench.h"
#include "tools/cli/children.h"
#include "tools/cli/commands.h"
#include "tools/demo/demo.h"

namespace oncelog::cli {
namespace {

class Program {
 public:
  Program() {
    app_.set_version_flag("--version", "oncelog " ONCELOG_VERSION);
    app_.add_flag_callback("--child", BecomeChild)->group("");
    app_.require_subcommand(0, 1);
    app_.footer(Examples({"demo", "serve --data ./oncelog-data", "runs --status interrupted",
                          "show order-42", "settle --help"}));
    AddServe();
    AddDemo();
    AddReading();
    AddWriting();
    AddApprovals();
    AddTriggers();
    AddRewinding();
    AddTransfer();
    AddErasing();
    AddBackups();
    AddProofs();
    AddToken();
    AddBench();
  }

  int Run(int count, char** words) {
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
    if (json_)
      fmt::print("{}\n", json::ObjectOf("code", Name(error.code), "detail", error.message));
    return 1;
  }

 private:
  static std::string Examples(std::initializer_list<std::string_view> examples) {
    std::string text = "Examples:";
    for (const std::string_view example : examples) text += fmt::format("\n  oncelog {}", example);
    return text;
  }

  // Adds a command. Its options live as long as the program, and go to `act` if it is chosen.
  template <class Options, class Act>
  std::pair<CLI::App&, Options&> Command(const std::string& name, const std::string& about,
                                         std::initializer_list<std::string_view> examples,
                                         Act act) {
    const auto options = std::make_shared<Options>();
    CLI::App& command = *app_.add_subcommand(name, about)->footer(Examples(examples));
    command.add_flag("--json", json_, "Print JSON, for programs");
    command.callback([this, options, act] { action_ = [options, act] { return act(*options); }; });
    return {command, *options};
  }

  // The same, for one that talks to a server.
  template <class Options, class Act>
  std::pair<CLI::App&, Options&> Remote(const std::string& name, const std::string& about,
                                        std::initializer_list<std::string_view> examples, Act act) {
    auto added = Command<Options>(name, about, examples, [this, act](const Options& options) {
      const std::string fallback = UrlFromEnvironment().value_or(std::string(kDefaultUrl));
      Session session{Api(url_.empty() ? fallback : url_), json_, !url_.empty()};
      return act(session, options);
    });
    added.first.add_option("--url", url_,
                           fmt::format("The server; else ONCELOG_URL, else {}", kDefaultUrl));
    return added;
  }

  static std::optional<std::string> UrlFromEnvironment() {
    const char* url = std::getenv("ONCELOG_URL");  // NOLINT(concurrency-mt-unsafe): no threads yet.
    return url != nullptr && *url != '\0' ? std::optional<std::string>(url) : std::nullopt;
  }

  void AddServe() {
    struct Options {
      std::string data, listen, config;
      bool reindex = false;
    };
    auto [serve, options] = Command<Options>(
        "serve", "Run the server",
        {"serve", "serve --data /var/lib/oncelog --config oncelog.toml",
         "serve --data :memory: --listen 127.0.0.1:0"},
        [](const Options& given) -> Result<int> {
          auto config =
              given.config.empty() ? Result<server::Config>() : server::LoadConfig(given.config);
          if (!config) return Fail(config);
          if (!given.data.empty()) config->data = given.data;
          if (!given.listen.empty()) config->listen = given.listen;
          const Result<void> served = server::Serve(std::move(*config), given.reindex);
          return served ? Result<int>(0) : Fail(served);
        });
    serve.add_option("--data", options.data, "The store's directory (./oncelog-data), or :memory:");
    serve.add_option("--listen", options.listen,
                     "HOST:PORT (127.0.0.1:7447); port 0 takes a free one");
    serve.add_option("--config", options.config, "A TOML file; flags win over it");
    serve.add_flag("--reindex", options.reindex,
                   "First rebuild snapshots and indexes from the events");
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

  void AddApprovals() {
    Remote<int>("approvals", "List the calls that wait for a person", {"approvals"},
                [](Session& session, int) { return Approvals(session); });
    const auto add_call = [](std::pair<CLI::App&, DecisionOptions&> added) {
      added.first.add_option("RUN", added.second.run, "The run's id")->required()->check(NotEmpty);
      added.first.add_option("CALL", added.second.call, "The call's id, as `approvals` prints it")
          ->required();
      added.first.add_option("--reason", added.second.reason,
                             "Why; the model reads that of a refusal");
      return added;
    };
    auto [approve, options] = add_call(Remote<DecisionOptions>(
        "approve", "Let a waiting call run, as it is or changed",
        {"approve order-42 refund", R"(approve order-42 refund --input '{"sum":77}')"},
        [](Session& session, const DecisionOptions& given) {
          return Decide(session, given, true);
        }));
    approve.add_option("--input", options.input, "JSON to run it with instead")->check(NotEmpty);
    add_call(Remote<DecisionOptions>("refuse", "Cancel a waiting call",
                                     {"refuse order-42 refund --reason 'Too much'"},
                                     [](Session& session, const DecisionOptions& given) {
                                       return Decide(session, given, false);
                                     }));
  }

  void AddTriggers() {
    auto [triggers, options] =
        Remote<TriggerOptions>("triggers", "List triggers, or show, set or remove one",
                               {"triggers",
                                "triggers brief --run daily --content 'Write the brief.' --cron '0 "
                                "9 * * mon-fri' --tz Europe/Paris",
                                "triggers watch --run on-call --content 'Look at it.' --on x.alarm",
                                "triggers brief --remove"},
                               Triggers);
    CLI::Option* name =
        triggers.add_option("NAME", options.name, "The trigger's name")->check(NotEmpty);
    CLI::Option* run = triggers.add_option("--run", options.run, "The run that gets its messages")
                           ->check(NotEmpty)
                           ->needs(name);
    run->needs(triggers.add_option("--content", options.content, "The message")->needs(run));
    AsDuration(triggers.add_option("--every", options.every_ms, "So often, in ms, s, m, h or d"))
        ->type_name("TIME")
        ->needs(run);
    triggers.add_option("--at", options.at, "Once, at this RFC 3339 time")->needs(run);
    CLI::Option* cron =
        triggers.add_option("--cron", options.cron, "By this line of five fields")->needs(run);
    triggers.add_option("--tz", options.zone, "The cron line's time zone (UTC)")
        ->check(NotEmpty)
        ->needs(cron);
    CLI::Option* on =
        triggers.add_option("--on", options.on, "For each event of this type")->needs(run);
    triggers
        .add_option("--label", options.labels, "Only in runs with this NAME:VALUE; may be repeated")
        ->needs(on);
    triggers.add_option("--missed", options.missed, "How many firings downtime leaves (one)")
        ->check(CLI::IsMember({"one", "all", "none"}))
        ->needs(run);
    triggers.add_flag("--remove", options.remove, "Remove it")->needs(name)->excludes(run);
  }

  void AddRewinding() {
    auto [checkpoint, saving] =
        Remote<CheckpointOptions>("checkpoint", "Store a directory's files, to rewind to",
                                  {"checkpoint fix-17 --dir . --name 'tests pass'"}, Checkpoint);
    checkpoint.add_option("RUN", saving.run, "The run's id")->required()->check(NotEmpty);
    checkpoint.add_option("--dir", saving.directory, "The directory; without it no file is stored")
        ->check(NotEmpty);
    checkpoint.add_option("--name", saving.name, "A name for people to know it by");

    auto [rewind, back] = Remote<RewindOptions>(
        "rewind", "Take files and conversation back, and name what cannot be undone",
        {"rewind fix-17 --to 42 --dir . --dry-run", "rewind fix-17 --to 42 --dir ."}, Rewind);
    rewind.add_option("RUN", back.run, "The run's id")->required()->check(NotEmpty);
    rewind.add_option("--to", back.to, "The seq to go back to")
        ->required()
        ->check(NotEmpty)
        ->check(CLI::Range(std::int64_t{0}, kIntegerMax).description(""));
    rewind
        .add_option("--dir", back.directory,
                    "The directory; without it only the conversation goes back")
        ->check(NotEmpty);
    rewind.add_flag("--dry-run", back.dry_run, "Only say what would change");

    auto [fork, options] = Remote<ForkOptions>("fork", "Begin a new run where another stood",
                                               {"fork fix-17 fix-17b --at 42"}, Fork);
    fork.add_option("RUN", options.run, "The run's id")->required()->check(NotEmpty);
    fork.add_option("NEW", options.fork, "The new run's id")->required();
    fork.add_option("--at", options.at, "The seq; else the latest")
        ->check(CLI::Range(std::int64_t{1}, kIntegerMax).description(""));
  }

  void AddErasing() {
    auto [erase, erasing] =
        Remote<EraseOptions>("erase", "Remove a run's content for good, on the record",
                             {"erase order-42 --reason 'Request 1187'"}, Erase);
    erase.add_option("RUN", erasing.run, "The run's id")->required()->check(NotEmpty);
    erase.add_option("--reason", erasing.reason, "Why; this stays in the log")->required();

    auto [retention, ages] = Remote<RetentionOptions>(
        "retention", "Erase the runs that are past their age, now",
        {"retention --dry-run", "retention --ended 90d --idle 365d --dry-run"}, Retain);
    AsDuration(retention.add_option("--ended", ages.ended_ms,
                                    "For ended runs, in ms, s, m, h or d; else as configured"))
        ->type_name("AGE");
    AsDuration(retention.add_option("--idle", ages.idle_ms, "The same for idle runs"))
        ->type_name("AGE");
    retention.add_flag("--dry-run", ages.dry_run, "Only say which");
  }

  void AddProofs() {
    auto [verify, what] = Remote<VerifyOptions>(
        "verify", "Check the hashes, snapshots and indexes; exits 1 on a finding",
        {"verify", "verify --run order-42", "verify --data ./oncelog-data",
         "verify order-42.jsonl"},
        Verify);
    CLI::Option* file =
        verify.add_option("FILE", what.file, "An export, offline; - is standard input")
            ->check(NotEmpty);
    CLI::Option* data =
        verify.add_option("--data", what.data, "A stopped store")->check(NotEmpty)->excludes(file);
    verify.add_option("--run", what.run, "One of the server's runs")
        ->check(NotEmpty)
        ->excludes(file, data);

    auto [audit, options] = Remote<AuditOptions>(
        "audit", "Save a signed head, or prove that the log has only grown from one",
        {"audit save head.json", "audit check head.json --run order-42",
         "audit check head.json --update"},
        [](Session& session, const AuditOptions& given) -> Result<int> {
          if (given.action == "check" || (given.run.empty() && !given.update))
            return Audit(session, given);
          fmt::print(stderr, "oncelog: --run and --update go with `audit check`\n");
          return 2;
        });
    audit.add_option("ACTION", options.action)->required()->check(CLI::IsMember({"save", "check"}));
    audit.add_option("FILE", options.file, "The head")->required()->check(NotEmpty);
    audit.add_option("--run", options.run, "Also prove that this run is in the log")
        ->check(NotEmpty);
    audit.add_flag("--update", options.update,
                   "If all holds, replace the file by the present head");
  }

  void AddToken() {
    auto [token, options] =
        Command<TokenOptions>("token", "Make a token, and the configuration that admits it",
                              {"token billing --scopes read,write --runs billing-",
                               "token operator --scopes read,approve,admin"},
                              [this](const TokenOptions& given) { return Token(given, json_); });
    token.add_option("NAME", options.name, "The actor of the events that it writes")
        ->required()
        ->check(AnId);
    token.add_option("--scopes", options.scopes, "What it may do; none implies another")
        ->required()
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(CLI::IsMember({"read", "write", "approve", "admin"}));
    token.add_option("--runs", options.prefix, "Only the runs whose id begins with this")
        ->check(AnId);
  }

  void AddBackups() {
    auto [backup, where] = Remote<BackupOptions>(
        "backup", "Add a backup to a directory, while the server goes on",
        {"backup /var/backups/oncelog", "backup /var/backups/oncelog --keep 7"}, Backup);
    backup.add_option("DIR", where.directory, "On the server's machine")
        ->required()
        ->check(NotEmpty);
    backup.add_option("--keep", where.keep, "Then delete all but so many of the latest")
        ->check(CLI::PositiveNumber.description(""));

    auto [restore, options] = Command<RestoreOptions>(
        "restore", "Make a new store of a backup",
        {"restore /var/backups/oncelog --data ./restored"},
        [this](const RestoreOptions& given) { return Restore(given, json_); });
    restore.add_option("DIR", options.backups, "The directory of backups")
        ->required()
        ->check(NotEmpty);
    restore.add_option("--data", options.data, "The new store's directory: missing or empty")
        ->required()
        ->check(NotEmpty);
    restore.add_option("--backup", options.number, "Its number; else the latest")
        ->check(CLI::PositiveNumber.description(""));

    auto [compact, store] = Command<std::string>(
        "compact", "Rewrite a stopped store in its smallest form; no event is lost",
        {"compact --data ./oncelog-data"},
        [this](const std::string& directory) { return Compact(directory, json_); });
    compact.add_option("--data", store, "The store's directory")->required();

    auto [repair, data] = Command<std::string>(
        "repair", "Rebuild a stopped, damaged store from what is left, and say what is gone",
        {"repair --data ./oncelog-data"},
        [this](const std::string& directory) { return Repair(directory, json_); });
    repair.add_option("--data", data, "The store's directory; the damaged one is kept beside it")
        ->required();
  }

  void AddDemo() {
    auto [demo, data] = Command<std::string>(
        "demo", "Kill a worker twice, and see each mail sent once",
        {"demo", "demo --data ./demo-data"},
        [this](const std::string& directory) { return demo::Demo(directory, json_); });
    demo.add_option("--data", data, "Keep the store in this directory, to look at");

    Command<int>("demo-mail", "", {}, [](int) { return demo::MailService(); }).first.group("");
    auto [worker, options] = Command<demo::WorkerOptions>("demo-worker", "", {}, demo::Worker);
    worker.group("");
    worker.add_option("mail", options.mail_url)->required();
    worker.add_option("run", options.run)->required();
    worker.add_option("--log", options.log_url);
    worker.add_option("--stall", options.stall);
  }

  void AddReading() {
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
  }

  void AddWriting() {
    auto [append, batch] = Remote<AppendOptions>(
        "append", "Append one event, or a batch from a file or standard input",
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

  void AddTransfer() {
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
        ->check(
            CLI::IsMember({"claude-code", "codex", "pi", "openai-chat", "anthropic", "oncelog"}));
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

  void AddBench() {
    auto [bench, options] = Command<bench::Options>(
        "bench", "Measure appends and tool steps over HTTP, beside the disk's own sync rate",
        {"bench", "bench --clients 1,8,64 --seconds 10 --dir /mnt/fast",
         "bench --resume 1000,100000"},
        [this](bench::Options given) {
          given.json = json_;
          if (given.url.empty()) given.url = UrlFromEnvironment().value_or("");
          return bench::Bench(given);
        });
    bench.add_option("--url", options.url,
                     "A server to fill with runs named bench-…; else ONCELOG_URL, else our own");
    bench.add_option("--dir", options.directory, "The disk to use, for a scratch directory (.)");
    bench.add_option("--clients", options.clients, "How many at once (1,64)")
        ->delimiter(',')
        ->check(CLI::Range(1, 10'000));
    bench.add_option("--seconds", options.seconds, "For each line (3)")
        ->check(CLI::Range(0.01, 3600.0));
    bench.add_option("--bytes", options.bytes, "In each append or result (1024)")
        ->check(CLI::Range(1, 500'000));
    bench
        .add_option("--resume", options.resume_events,
                    "Instead, time cold resumes of compacted runs with so many events")
        ->delimiter(',')
        ->check(CLI::PositiveNumber.description(""));
  }

  CLI::App app_{
      "A log for agent runs that tells \"done\" from \"maybe done\" after a crash, and settles it.",
      "oncelog"};
  std::function<Result<int>()> action_;
  bool json_ = false;
  std::string url_;
};

}  // namespace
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
