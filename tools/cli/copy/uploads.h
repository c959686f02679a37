#pragma once

#include <map>

#include "formats/history/readers.h"
#include "tools/cli/copy/import_report.h"
#include "tools/cli/copy/import_upgrade.h"
#include "tools/cli/record_file.h"
#include "tools/client/pages.h"

namespace oncelog::cli {

// What an import gathers before it sends: enough to make a sync worth its time.
inline constexpr std::size_t kUploadBytes = 2 * kMiB;

// Posts a body that is safe to send twice, and waits out an overload.
inline Result<std::string> PostPatiently(Api& api, std::string_view target, std::string_view body) {
  const auto again = [](const Error& error, int earlier) {
    if (error.code != Code::kOverloaded || earlier == 5) return false;
    client::Sleep(1000 << earlier);
    return true;
  };
  return client::Retry([&] { return api.Post(target, body); }, again);
}

// Reads a run back from its end, up to the last event that an import wrote.
inline Result<history::Progress> FindProgress(Api& api, const std::string& run, Seq& version) {
  history::Progress progress;
  const auto last = FindEvent(api, {run}, [&](json::Value value) {
    const json::Object event(value);
    version = std::max<Seq>(version, event["seq"].Integer().value_or(0));
    if (event["imported"].is_true()) progress.last = event["meta"]["record"].String();
    const std::string type = event["type"].String();
    if (progress.last.empty())
      progress.continued |= !type.starts_with("x.") && type != "run.redacted";
    return !progress.last.empty();
  });
  if (!last && last.error().code == Code::kNoSuchRun) return progress;
  if (!last) return Fail(last);
  const std::int64_t seq = json::Value(*last)["seq"].Integer().value_or(0);
  const auto done = FindEvent(api, {.run = run, .type = "model.done", .before = seq + 1});
  if (!done) return Fail(done);
  progress.done = json::Value(*done)["meta"]["record"].String();
  return progress;
}

class Upload;

// What the uploads of one reading of a file have in common.
struct Uploading {
  Api& api;
  // The run that stands for the id which a reader asks for.
  std::function<std::string(const std::string& wanted)> name;
  const RecordFile& file;
  ImportReport& report;
  std::string modified_at;  // The file's, as JSON. It dates a history that has no times.
  const Upgrade* upgrade;   // Null unless one was asked for.
  // The ids that may not go to a new run, since it would repeat an outdated one.
  const std::set<std::string>& spoken_for;
  json::Value record = {};  // The one that is being read.
  std::vector<std::unique_ptr<Upload>> each = {};
  std::size_t bytes_waiting = 0;
  Result<void> status = {};
};

// The batch on its way to one run.
class Upload : public history::Destination {
 public:
  Upload(Uploading& all, const history::Origin& origin)
      : all_(all),
        wanted_(origin.run),
        run_(all.name(origin.run)),
        progress_(Progress()),
        recorder_(*this, progress_, Configured(origin), origin.look_back,
                  history::IsTime(origin.at) ? origin.at : json::Value(all.modified_at)) {}

  void Begin(const Hash& digest) override {
    if (outdated_) outdated_->Compare(digest, all_.record);
  }

  void Add(std::vector<Event> events) override {
    if (outdated_) return outdated_->NoteEvent();
    if (count_ + events.size() > kBatchEventsMax) Flush();
    const std::size_t before = batch_.size();
    for (const Event& event : events) {
      if (count_++ > 0) batch_ += ',';
      batch_ += json::ObjectOf("id", event.id, "type", event.type, "data", json::Value(event.data),
                               "meta", json::Value(event.meta));
    }
    all_.bytes_waiting += batch_.size() - before;
    if (all_.bytes_waiting < kUploadBytes) return;
    for (const auto& upload : all_.each) upload->Flush();
  }

  std::optional<Seq> Find(const std::string& id) override {
    Flush();
    if (!all_.status || outdated_) return std::nullopt;
    const auto event = all_.api.Get(RunPath(run_) + "/events/" + PercentEncoded(id));
    if (event) return json::Value(*event)["seq"].Integer();
    if (event.error().code != Code::kNoSuchEvent) all_.status = Fail(event);
    return std::nullopt;
  }

  void Warn(std::string_view what) override { all_.report.Note(all_.file.line(), what); }

  // The expected version keeps a batch out of a run that someone else is writing to.
  void Flush() {
    all_.bytes_waiting -= batch_.size();
    std::string events;
    events.swap(batch_);
    if (std::exchange(count_, 0) == 0 || !all_.status) return;
    const auto reply = PostPatiently(
        all_.api, RunPath(run_) + "/events",
        fmt::format(R"({{"imported":true,"expect_version":{},"events":[{}]}})", version_, events));
    if (!reply) {
      all_.status = Fail(fmt::format("run '{}'", run_), reply);
      return;
    }
    const std::size_t added =
        std::ranges::count_if(json::Value(*reply)["events"].Items(),
                              [](json::Value event) { return !event["duplicate"].is_true(); });
    version_ += added;
    all_.report.Added(run_, added);
    all_.report.Masked(json::Value(*reply)["masked"].Integer().value_or(0));
  }

  history::Recorder& recorder() { return recorder_; }
  const std::string& wanted() const { return wanted_; }
  const std::string& run() const { return run_; }
  bool exists() const { return version_ > 0; }
  // For such a run, the file is only compared.
  const std::optional<OutdatedRun>& outdated() const { return outdated_; }

 private:
  history::Progress Progress() {
    if (!all_.status) return {};
    Result<history::Progress> progress = FindProgress(all_.api, run_, version_);
    if (!progress && progress.error().code == Code::kErased && all_.upgrade != nullptr &&
        all_.upgrade->HasErased(run_))
      return {};
    if (progress && !exists() && all_.spoken_for.contains(wanted_)) {
      progress = Fail(Code::kVersionConflict,
                      "run '{}' is from an earlier version, and holds records that the file lacks; "
                      "both would count what they share, so the file is left out",
                      wanted_);
    }
    if (!progress) all_.status = Fail(progress);
    if (!progress || !OutdatedRun::HasPlace(progress->last))
      return progress.value_or(history::Progress());
    Result<OutdatedRun> outdated = OutdatedRun::Load(all_.api, run_);
    if (outdated) {
      outdated_ = std::move(*outdated);
    } else {
      all_.status = Fail(outdated);
    }
    return {};
  }

  std::string Configured(const history::Origin& origin) const {
    json::Writer data;
    data.BeginObject().BeginObject("labels").Field("source", origin.source);
    if (!origin.parent.empty()) data.Field("parent", all_.name(origin.parent));
    if (origin.parent_call && !exists()) data.Optional("parent_call", origin.parent_call());
    data.Optional("project", origin.directory).EndObject();
    if (!origin.directory.empty()) data.Name("env").Flat("directory", origin.directory);
    return data.EndObject().Finish();
  }

  Uploading& all_;
  const std::string wanted_;
  const std::string run_;
  Seq version_ = 0;
  std::string batch_;
  std::size_t count_ = 0;
  std::optional<OutdatedRun> outdated_;
  const history::Progress progress_;
  history::Recorder recorder_;
};

// The runs that one reading of a file fills.
class Uploads : public history::Runs {
 public:
  explicit Uploads(Uploading all) : all_(std::move(all)) {}

  history::Recorder& Open(const history::Origin& origin) override {
    Upload*& upload = by_name_[origin.run];
    if (upload == nullptr) {
      upload = all_.each.emplace_back(std::make_unique<Upload>(all_, origin)).get();
    }
    return upload->recorder();
  }

  // What follows comes from this record.
  void Reading(json::Value record) { all_.record = record; }

  // Whether reading on is useless: a request has failed, or a run is to get another name.
  bool stopped() {
    if (!all_.status) return true;
    // A look at every run after every record would take quadratic time.
    if (++calls_since_look_ < all_.each.size()) return false;
    calls_since_look_ = 0;
    for (const auto& upload : all_.each) {
      if (upload->recorder().fit() == Fit::kOtherHistory) taken_.push_back(upload->wanted());
    }
    return !taken_.empty();
  }

  // Ends every run at the file's end, and sends what is left.
  Result<void> Finish() {
    if (!taken_.empty()) return all_.status;
    Result<void> refused;
    for (const auto& upload : all_.each) {
      if (upload->outdated()) {
        if (auto weighed = Weigh(*upload, *upload->outdated()); !weighed) refused = weighed;
        continue;
      }
      upload->recorder().Finish();
      upload->Flush();
      const Fit fit = upload->recorder().fit();
      if (fit == Fit::kOtherHistory) {
        taken_.push_back(upload->wanted());
      } else if (upload->exists()) {
        all_.report.Added(upload->run(), 0);
      }
      if (fit != Fit::kContinued) continue;
      refused =
          Fail(Code::kVersionConflict,
               "run '{}' has gone on since its import, so the file's new records are not added",
               upload->run());
    }
    return !all_.status || !taken_.empty() ? all_.status : refused;
  }

  // After Finish: the ids that were asked for and belong to another history. Read the file again,
  // with other names for them.
  const std::vector<std::string>& taken() const { return taken_; }
  // Those of them whose other history is an outdated run.
  const std::vector<std::string>& taken_by_outdated() const { return taken_by_outdated_; }
  // The outdated runs that an upgrade can replace. Erase them, and read the file again.
  const std::vector<std::string>& replaceable() const { return replaceable_; }

 private:
  using Fit = history::Recorder::Fit;

  Result<void> Weigh(const Upload& upload, const OutdatedRun& outdated) {
    const std::string& run = upload.run();
    if (!all_.status) return {};
    if (!outdated.file_has_all() && outdated.file_has_more()) {
      taken_.push_back(upload.wanted());
      taken_by_outdated_.push_back(upload.wanted());
      return {};
    }
    std::string_view why = "`oncelog import --upgrade` brings it up to date";
    if (!outdated.file_has_all()) {
      why = "it stays as it is, since it holds more than the file";
    } else if (outdated.touched()) {
      why = "it stays as it is, since it has events that are not from the file";
    } else if (all_.upgrade != nullptr && all_.upgrade->IsForked(run)) {
      why = "it stays as it is, since a fork shows its messages";
    } else if (all_.upgrade != nullptr) {
      replaceable_.push_back(run);
      return {};
    }
    all_.report.Outdated(run);
    const std::string said = fmt::format("run '{}' is from an earlier version; {}", run, why);
    if (outdated.file_has_more())
      return Fail(Code::kVersionConflict, "the file's new records are not added: {}", said);
    if (all_.upgrade != nullptr) all_.report.Note(0, said);
    return {};
  }

  Uploading all_;
  std::map<std::string, Upload*> by_name_;
  std::size_t calls_since_look_ = 0;
  std::vector<std::string> taken_;
  std::vector<std::string> taken_by_outdated_;
  std::vector<std::string> replaceable_;
};

}  // namespace oncelog::cli
