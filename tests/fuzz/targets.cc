// What libFuzzer calls. ONCELOG_FUZZ_TARGET names the target; tests/fuzz/run builds and runs all.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "base/bytes.h"
#include "base/json_writer.h"
#include "base/text.h"
#include "formats/history/readers.h"
#include "log/chain.h"
#include "projector/draft.h"
#include "projector/snapshot.h"
#include "projector/views.h"
#include "tests/fuzz/pure_run.h"
#include "tools/cli/copy/import_format.h"

namespace oncelog::fuzz {
namespace {

std::string Setting(const char* name) {
  const char* given = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return given != nullptr ? given : "";
}

// The lines that are JSON.
std::vector<std::string> Records(std::string_view input, std::size_t depth_max) {
  std::vector<std::string> records;
  while (!input.empty()) {
    const std::string_view line = input.substr(0, input.find('\n'));
    input.remove_prefix(std::min(input.size(), line.size() + 1));
    if (auto record = json::Parse(line, depth_max)) records.push_back(std::move(*record));
  }
  return records;
}

void Walk(json::Value value) {
  value.Number();
  value.Integer();
  if (value.is_string() && json::Value(json::Quoted(value.String())).String() != value.String()) {
    Found("a string changes when it is written and read", value.text());
  }
  value.ForEach([](json::Value, json::Value item) {
    Walk(item);
    return true;
  });
}

// Any text, as an event.
void FuzzJson(std::string_view input) {
  const Result<std::string> text = json::Parse(input);
  if (!text) return;
  if (json::Parse(*text).value_or("") != *text) Found("parsing it again changes it", *text);
  const json::Value value(*text);
  Walk(value);
  const std::string canonical = json::Canonical(value);
  MustBeJson(canonical);
  if (!json::Equal(value, json::Value(canonical))) Found("it differs from", canonical);
  const json::Object event(value);
  if (!event["data"].is_object()) return;
  (void)projector::MakeDraft("id", event["type"].String(), event["data"], event["meta"]);
}

// Any bytes, as a stored event, a snapshot and a closed call.
void FuzzStored(std::string_view input) {
  if (const Result<Event> event = Event::Load(std::string(input))) {
    (void)log::CheckLink({(*event)->seq() - 1, {}}, *event);
    json::Writer out;
    projector::WriteEvent(out.BeginObject(), *event);
  }
  // No mutation would get past the checksum, so it is made anew.
  std::string sealed(
      input.substr(0, input.size() - std::min(input.size(), projector::kChecksumBytes)));
  sealed += projector::Checksum(sealed);
  if (const auto state = projector::UnpackState(sealed)) {
    if (!projector::UnpackState(PackState(*state))) Found("a snapshot cannot be stored again", "");
  }
  if (const auto call = projector::UnpackCall(sealed)) {
    if (!projector::UnpackCall(PackCall(*call))) Found("a call cannot be stored again", "");
  }
}

// An event on each line. Those that are refused are left out.
PureRun RunOf(std::string_view input) {
  PureRun run;
  std::size_t line = 0;
  for (const std::string& record : Records(input, kJsonDepthMax)) {
    const json::Object event{json::Value(record)};
    const std::string id = event["id"] ? event["id"].String() : std::to_string(++line);
    const json::Value data = event["data"];
    if (!IsId(id) || !data.is_object()) continue;
    if (!event["type"].is("model.response")) {
      (void)run.Append({{id, event["type"].String(), std::string(data.text())}});
    } else if (const auto events = formats::ExpandResponse(id, data)) {
      (void)run.Append(*events);
    }
  }
  return run;
}

void FuzzRenderers(std::string_view input) { RunOf(input).Render(); }

// Makes seeds for FuzzStored out of those for FuzzRenderers, in the current directory.
void WriteStoredSeeds(std::string_view input) {
  for (const std::string& bytes : RunOf(input).Stored()) {
    std::ofstream(Hex(Sha256(bytes)), std::ios::binary) << bytes;
  }
}

// Whatever a file holds, the events that are made of it must be admitted.
class Imported final : public history::Destination {
 public:
  explicit Imported(std::size_t look_back) : recorder(*this, {}, "{}", look_back) {}

  void Add(std::vector<Event> events) override {
    std::vector<formats::NewEvent> batch;
    for (Event& event : events) {
      MustBeJson(event.meta);
      batch.push_back({std::move(event.id), std::string(event.type), std::move(event.data)});
    }
    const Result<void> added = run.Append(batch, true);
    if (!added) Found("an importer's event is refused", added.error().message);
  }
  std::optional<Seq> Find(const std::string& id) override { return run.Find(id); }
  void Warn(std::string_view /*what*/) override {}

  PureRun run;
  history::Recorder recorder;
};

class ImportedRuns final : public history::Runs {
 public:
  history::Recorder& Open(const history::Origin& origin) override {
    if (!IsId(origin.run)) Found("a run's name is no id", origin.run);
    if (origin.parent_call) origin.parent_call();
    return runs_.try_emplace(origin.run, origin.look_back).first->second.recorder;
  }

  void Finish() {
    for (auto& [name, imported] : runs_) {
      imported.recorder.Finish();
      imported.run.Render();
    }
  }

 private:
  std::map<std::string, Imported> runs_;
};

class NoFiles final : public history::Files {
 public:
  const Path& path() const override { return path_; }
  void Peek(const Visit& /*visit*/) override {}
  void Read(const Path& /*other*/, const Visit& /*visit*/) override {}
  std::string Text(const Path& /*other*/) override { return ""; }
  const std::vector<Path>& Below(const Path& /*folder*/) override { return none_; }

 private:
  Path path_;
  std::vector<Path> none_;
};

// A history file of any format.
void FuzzImporters(std::string_view input) {
  const std::vector<std::string> records = Records(input, kJsonDepthMax / 2);
  ImportedRuns runs;
  NoFiles files;
  for (const std::string& record : records) {
    const json::Value first(record);
    for (const auto* format : history::kLineFormats) {
      if (!format->recognises(json::Object(first))) continue;
      const std::unique_ptr<history::Reader> reader = format->open(runs, files, first);
      for (const std::string& each : records) reader->Read(json::Value(each), Sha256(each));
      return runs.Finish();
    }
    if (!history::IsMessageList(first)) continue;
    history::ReadMessageList(first, runs, files);
    return runs.Finish();
  }
}

// Any bytes, as a file whose format is to be recognised.
void FuzzRecognition(std::string_view input) {
  static const int held = memfd_create("input", 0);
  ONCELOG_ASSERT(ftruncate(held, 0) == 0 &&
                 pwrite(held, input.data(), input.size(), 0) == std::ssize(input));
  for (const char* format : {"", "anthropic", "claude-code"}) {
    Result<cli::RecordFile> file = cli::RecordFile::Open(fmt::format("/proc/self/fd/{}", held));
    const Result<cli::Recognised> found = file ? cli::Recognise(*file, format) : Fail(file);
    // What is no history is described in words.
    if (found && found->kind != cli::Recognised::kNoHistory && !found->text.empty())
      MustBeJson(found->text);
  }
}

}  // namespace
}  // namespace oncelog::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace fuzz = oncelog::fuzz;
  static const auto target = std::map<std::string, void (*)(std::string_view)>{
      {"json", fuzz::FuzzJson},
      {"stored", fuzz::FuzzStored},
      {"renderers", fuzz::FuzzRenderers},
      {"importers", fuzz::FuzzImporters},
      {"recognition", fuzz::FuzzRecognition},
      {"write-stored-seeds",
       fuzz::WriteStoredSeeds}}.at(fuzz::Setting("ONCELOG_FUZZ_TARGET"));
  target(oncelog::AsText({data, size}));
  return 0;
}
