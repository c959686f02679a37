#include <unordered_set>

#include "formats/history/content.h"
#include "formats/history/recent.h"
#include "tools/cli/command.h"
#include "tools/cli/copy/import_files.h"
#include "tools/cli/copy/import_format.h"
#include "tools/cli/copy/uploads.h"

namespace oncelog::cli {
namespace {

namespace fs = std::filesystem;

constexpr Millis kFollowPauseMs = 500;

// What the files of one pass have in common.
struct Importing {
  Api& api;
  ImportReport& report;
  Upgrade* upgrade;  // Null unless one was asked for.
  Listings listings = {};
};

// Brings the server up to date with a file. After a failure, what was added stays, and another one
// goes on from there.
class FileImport {
 public:
  FileImport(Importing& all, const std::string& path, RecordFile& file)
      : api_(all.api),
        file_(file),
        files_(path, file, all.listings),
        report_(all.report),
        upgrade_(all.upgrade) {}

  Result<void> Run(const Recognised& found) {
    switch (found.kind) {
      case Recognised::kExport:
        return Restore();
      case Recognised::kHistory:
        return ReadHistory(*found.format, json::Value(found.text));
      case Recognised::kListPerLine:
        return ReadLists();
      case Recognised::kMessagePerLine:
        return ReadMessages();
      case Recognised::kList:
        return ReadList(json::Value(found.text));
      case Recognised::kNoHistory:
        return Fail(Code::kInvalid, "{}", found.text);
      case Recognised::kNoConversation:
        report_.Note(0, "it holds no conversation yet");
    }
    return {};
  }

 private:
  // Visits the records that parse, until `visit` returns false.
  void ForEach(std::size_t depth_max, const std::function<bool(json::Value)>& visit) {
    file_.Rewind();
    const std::uint64_t told = lines_told_;
    while (const auto record = file_.Next(depth_max)) {
      report_.Progress(file_.fraction_read());
      if (*record) {
        if (!visit(json::Value(**record))) return;
      } else if (file_.line() > told) {
        lines_told_ = file_.line();
        report_.Skipped(file_.line(), record->error().message, file_.unfinished());
      }
    }
  }

  // Has `feed` fill runs. Where an id belongs to another history, it starts over with the next
  // name for that run: `spare` if there is one, and then the same with "-2", "-3" and so on.
  Result<void> Record(const std::function<void(Uploads&)>& feed, const std::string& spare = "") {
    std::map<std::string, std::size_t> refusals;
    const auto name = [&](const std::string& wanted) {
      const auto refused = refusals.find(wanted);
      if (refused == refusals.end()) return wanted;
      if (spare.empty()) return fmt::format("{}-{}", wanted, refused->second + 1);
      return refused->second == 1 ? spare : fmt::format("{}-{}", spare, refused->second);
    };
    std::set<std::string> spoken_for;
    for (bool again = true; again;) {
      Uploads uploads({api_, name, file_, report_, files_.ModifiedAt(), upgrade_, spoken_for});
      feed(uploads);
      Result<void> finished = uploads.Finish();
      if (auto read = file_.status(); !read) return read;
      for (const std::string& run : uploads.replaceable()) {
        if (auto erased = upgrade_->Erase(api_, run); !erased) return erased;
        report_.Upgraded(run);
      }
      if (!finished && uploads.replaceable().empty()) return finished;
      for (const std::string& wanted : uploads.taken()) ++refusals[wanted];
      // Lists that begin alike are different conversations, but a session is one.
      if (spare.empty())
        spoken_for.insert(uploads.taken_by_outdated().begin(), uploads.taken_by_outdated().end());
      again = !uploads.taken().empty() || !uploads.replaceable().empty();
    }
    for (const auto& refused : refusals) {
      if (!spare.empty()) break;
      report_.Note(0, fmt::format("run '{}' holds another history, so this one is run '{}'",
                                  refused.first, name(refused.first)));
    }
    return {};
  }

  Result<void> ReadHistory(const history::LineFormat& format, json::Value first) {
    return Record([&](Uploads& uploads) {
      const std::unique_ptr<history::Reader> reader = format.open(uploads, files_, first);
      history::Recent<bool> read;
      ForEach(kRecordDepthMax, [&](json::Value record) {
        const Hash digest = Sha256(record.text());
        if (format.lines_differ && !read.IsNew(AsText(digest))) return true;
        uploads.Reading(record);
        reader->Read(record, digest);
        return !uploads.stopped();
      });
    });
  }

  Result<void> ReadList(json::Value list) {
    return Record([&](Uploads& uploads) { history::ReadMessageList(list, uploads, files_); },
                  history::MessageListRun(list, "assistant"));
  }

  Result<void> ReadLists() {
    Result<void> status;
    ForEach(kRecordDepthMax, [&](json::Value list) {
      if (history::IsMessageList(list)) {
        status = ReadList(list);
      } else {
        report_.Skipped(file_.line(), "not a list of messages");
      }
      return status.has_value();
    });
    return status;
  }

  Result<void> ReadMessages() {
    std::vector<std::string> messages;
    ForEach(kRecordDepthMax, [&](json::Value message) {
      messages.emplace_back(message.text());
      return true;
    });
    return ReadList(json::Value(history::ListOf(messages)));
  }

  // Our own export. A request holds one run, so that one which is refused holds up no other.
  Result<void> Restore() {
    std::string run;
    std::string lines;
    std::uint64_t from = 0;
    std::unordered_set<std::string> refused;
    Result<void> status;
    const auto send = [&](bool more) {
      if (lines.empty()) return true;
      const auto reply = PostPatiently(api_, more ? "/v1/import?more=true" : "/v1/import",
                                       std::exchange(lines, {}));
      if (reply) {
        for (const json::Value done : json::Value(*reply)["runs"].Items()) {
          report_.Added(done["run"].String(), done["added"].Integer().value_or(0));
        }
        return true;
      }
      if (!status) report_.Note(0, status.error().message);
      status = Fail(fmt::format("the events from line {} on", from), reply);
      refused.insert(run);
      return HttpStatus(reply.error().code) < 500;
    };
    ForEach(kJsonDepthMax, [&](json::Value event) {
      const std::string its = event["run"].String();
      if (its.empty()) {
        report_.Skipped(file_.line(), "not an event of an export");
        return true;
      }
      if ((its != run || lines.size() >= kUploadBytes) && !send(its == run)) return false;
      run = its;
      if (lines.empty()) from = file_.line();
      if (!refused.contains(run)) lines.append(event.text()) += '\n';
      return true;
    });
    send(false);
    return status ? file_.status() : status;
  }

  Api& api_;
  RecordFile& file_;
  FilesOnDisk files_;
  ImportReport& report_;
  Upgrade* upgrade_;
  std::uint64_t lines_told_ = 0;  // So that a second reading reports no line again.
};

struct Import : Remote {
  const Words& paths = Option<Words>(
      "PATH", "Files and folders. With none: at a terminal the agents' own, else standard input");
  const std::string& format =
      Text("--format", "Else it is recognised from the content",
           {OneOf({"claude-code", "codex", "pi", "gemini-cli", "copilot-cli", "cursor", "cline",
                   "amp", "openai-chat", "anthropic", "oncelog"})});
  const bool& follow = Flag("-f,--follow", "Go on importing as files appear and grow");
  const bool& upgrading = Flag("--upgrade", "Replace the runs that an earlier version imported",
                               {Excludes("--follow")});
  std::map<std::string, Watched> watched = {};
  std::optional<Upgrade> upgrade = {};

  bool LooksAround() const { return paths.empty() && isatty(STDIN_FILENO) == 1; }

  // Fails only if no other file can fare better. `named`: the user gave it, and not its folder.
  Result<void> Take(const std::string& path, bool named, Importing& all) {
    std::error_code ignored;
    const std::pair stamp(fs::file_size(path, ignored), fs::last_write_time(path, ignored));
    if (watched[path].stamp == stamp || (follow && stamp.first == 0)) return {};
    all.report.Begin(path, watched[path]);
    Result<RecordFile> file = RecordFile::Open(path);
    const Result<Recognised> found = file ? Recognise(*file, format) : Fail(file);
    if (found && found->kind == Recognised::kNoHistory && (!named || IsSideFile(path))) {
      if (!IsSideFile(path)) all.report.PassOver(found->text);
      watched[path].stamp = stamp;
      return {};
    }
    auto imported = found ? FileImport(all, path, *file).Run(*found) : Fail(found);
    all.report.End(imported);
    if (!imported && imported.error().code == Code::kUnreachable) return imported;
    // What a busy or failing server turned away is tried again without waiting for a change.
    if (imported || !client::MayPass(imported.error())) watched[path].stamp = stamp;
    return {};
  }

  // Adds the path itself, or the files below it.
  void Gather(const std::string& path, ImportReport& report, std::vector<std::string>& files) {
    std::error_code error;
    if (path == "-" || !fs::is_directory(path, error)) return files.push_back(path);
    Result<FolderContents> contents = ListFolder(path);
    if (contents) {
      for (const auto& [file, why] : contents->unreadable) {
        report.Begin(file, watched[file]);
        report.PassOver(why);
      }
      std::ranges::remove_copy_if(contents->files, std::back_inserter(files), IsSideFile);
      if (!contents->files.empty() || follow || paths.empty()) return;
      contents = Fail(Code::kInvalid, "the folder has no .json or .jsonl file");
    }
    report.Begin(path, watched[path]);
    report.End(Fail(contents));
  }

  Result<int> Pass(bool first) {
    const Words given = LooksAround() ? UsualFolders() : paths.empty() ? Words{"-"} : paths;
    if (given.empty() && !follow)
      return Fail(Code::kInvalid, "no agent's folder was found; name a file or a folder");
    ImportReport report(as_json, follow);
    std::vector<std::string> files;
    for (const std::string& path : given) {
      if (first && LooksAround()) Complain("reading " + Printable(path));
      Gather(path, report, files);
    }
    PutParentsFirst(files);
    const std::set<std::string> named(given.begin(), given.end());
    Importing all{api, report, upgrade ? &*upgrade : nullptr};
    for (const std::string& file : files) {
      if (auto taken = Take(file, named.contains(file), all); !taken) return Fail(taken);
    }
    return first || report.has_news() ? report.Finish(api) : 0;
  }

  Result<int> Run() {
    if (follow && (paths.empty() ? !LooksAround() : std::ranges::count(paths, "-") > 0))
      return Misused("--follow takes files and folders, not standard input");
    if (upgrading) {
      Result<Upgrade> begun = Upgrade::Begin(api);
      if (!begun) return Fail(begun);
      upgrade = std::move(*begun);
    }
    Result<int> status = Pass(true);
    if (!status || !follow) return status;
    for (;;) {
      client::Sleep(kFollowPauseMs);
      const bool was_up = status.has_value();
      status = Pass(false);
      if (was_up && !status) Complain(status.error().message + ". Waiting for it.");
    }
  }
};
const Listed<Import> kImport(Group::kCopy, "import",
                             "Turn history files into runs, or read an export",
                             {"import", "import --follow ~/.pi/agent/sessions", "import runs.jsonl",
                              "import --upgrade ~/.claude/projects ~/.codex/sessions"});

}  // namespace
}  // namespace oncelog::cli
