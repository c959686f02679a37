#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/text.h"
#include "formats/history/content.h"
#include "formats/history/prompts.h"
#include "formats/history/recorder.h"

// History files, record by record. Nothing here does I/O. docs/how-to/import.md gives each mapping.
namespace oncelog::history {

// Where a run comes from.
struct Origin {
  std::string run;  // The id that it should have.
  std::string_view source;
  std::string parent = {};
  // The parent's call that began it, or nothing. It is asked only of a run that is new.
  std::function<std::string()> parent_call = nullptr;
  std::string directory = {};
  json::Value at = {};        // When it began, if the file says.
  std::size_t look_back = 0;  // How many messages its compactions may keep.
};

// The runs of one file.
class Runs {
 public:
  virtual ~Runs() = default;
  // The same recorder for the same id, for as long as this lives.
  virtual Recorder& Open(const Origin& origin) = 0;
};

// The file that is being read, and those around it. One that cannot be read is as if empty.
class Files {
 public:
  using Path = std::filesystem::path;
  // Returns false to stop.
  using Visit = std::function<bool(json::Value record)>;

  virtual ~Files() = default;
  // Absolute, or empty for standard input.
  virtual const Path& path() const = 0;
  // Visits the file's first records. Only for a reader that is being opened.
  virtual void Peek(const Visit& visit) = 0;
  virtual void Read(const Path& other, const Visit& visit) = 0;
  virtual std::string Text(const Path& other) = 0;
  // The files of JSON in a folder, at any depth.
  virtual const std::vector<Path>& Below(const Path& folder) = 0;

  // A string at the top of a file that is one object.
  std::string Member(const Path& other, std::string_view name) {
    return json::Value(json::Parse(Text(other)).value_or(""))[name].String();
  }
};

// A file's name, less its endings.
inline std::string StemOf(const Files::Path& path) {
  const std::string name = path.filename();
  return name.substr(0, name.find('.'));
}

class Reader {
 public:
  virtual ~Reader() = default;
  // Takes the file's next record. `digest` is the hash of its text.
  virtual void Read(json::Value record, const Hash& digest) = 0;
};

// A format with a record on each line.
struct LineFormat {
  std::string_view name;
  // Whether this record could be of no other format.
  bool (*recognises)(const json::Object& record);
  // `first` is the first record that it recognises, and must outlive the reader.
  std::unique_ptr<Reader> (*open)(Runs& runs, Files& files, json::Value first);
  // Whether a line that is there twice was written twice by mistake. Not so without ids or times.
  bool lines_differ = true;
};

template <class Kind>
std::unique_ptr<Reader> NewReader(Runs& runs, Files& files, json::Value first) {
  return std::make_unique<Kind>(runs, files, json::Object(first));
}

extern const LineFormat kClaudeCode, kCodex, kEarlyCodex, kPi, kGeminiCli, kCopilotCli, kCursor;
inline constexpr std::array kLineFormats = {&kClaudeCode, &kCodex,      &kEarlyCodex, &kPi,
                                            &kGeminiCli,  &kCopilotCli, &kCursor};

// What Claude Code writes even for a session in which nothing was said.
bool IsClaudeCodeBookkeeping(const json::Object& record);

// OpenAI's or Anthropic's messages: a list, or a document that holds one, as Cline's and Amp's do.
bool IsMessageList(json::Value document);
// A list has no id, so its run is named after how it begins: up to the first message of `role`.
std::string MessageListRun(json::Value document, std::string_view role);
void ReadMessageList(json::Value document, Runs& runs, Files& files);

// Anthropic's content, which Claude Code has too. What the provider ran itself becomes x.block.
// This answers the calls, and returns what else the user's message says, or nothing.
std::string ReadAnthropicResults(json::Value content, Recorder& run, bool interrupted = false);
formats::Reply ReadAnthropicAssistant(json::Value content, Recorder& run);

// "PREFIX-ID", with a hash in place of an id that cannot be part of a run's.
inline std::string RunNamed(std::string_view prefix, json::Value id) {
  const std::string text = id.String();
  const Hash hash = Sha256(id.text());
  return fmt::format("{}-{}", prefix,
                     IsId(text) && text.size() <= 80 ? text : Hex(std::span(hash).first(8)));
}
inline std::string RunNamed(std::string_view prefix, std::string_view id) {
  return RunNamed(prefix, json::Value(json::Quoted(id)));
}

inline fb::Outcome FailedIf(bool failed) {
  return failed ? fb::Outcome::failed : fb::Outcome::done;
}

}  // namespace oncelog::history
