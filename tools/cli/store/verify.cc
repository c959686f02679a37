#include "service/admin/verify.h"

#include "log/rocks/log.h"
#include "server/app.h"
#include "tools/cli/command.h"
#include "tools/cli/record_file.h"
#include "tools/cli/store/redact.h"

namespace oncelog::cli {
namespace {

Result<std::string> VerifyFile(const std::string& path) {
  Result<RecordFile> file = RecordFile::Open(path);
  if (!file) return Fail(path, file);
  service::ExportVerifier verifier;
  while (const auto line = file->Next(kJsonDepthMax)) verifier.Add(*line, file->line());
  if (const Result<void> read = file->status(); !read) return Fail(path, read);
  service::Verdict verdict = verifier.Finish();
  if (verdict.events == 0 && verdict.findings.empty()) verdict.Add("", "the file holds no events");
  return verdict.ToJson();
}

Result<std::string> VerifyStopped(const std::string& data) {
  if (!log::HasStore(data)) return Fail(Code::kInvalid, "there is no store in {}", data);
  const auto log = log::OpenRocksLog({.directory = data, .if_copy = log::IfCopy::kOpen});
  if (!log && log.error().code == Code::kCorrupt)
    return service::Verdict{0, 0, {{"", log.error().message}}}.ToJson();
  const auto verdict =
      log ? service::VerifyStore(**log, server::AllFeatures(), [] { return true; }) : Fail(log);
  if (!verdict) return Fail(verdict);
  return verdict->ToJson();
}

struct Verify : Remote {
  const std::string& file = Text("FILE", "An export, offline; - is standard input", {NotEmpty});
  const std::string& data = Text("--data", "A stopped store", {NotEmpty, Excludes("FILE")});
  const std::string& run =
      Text("--run", "One of the server's runs", {NotEmpty, Excludes("FILE"), Excludes("--data")});

  Result<std::string> Check() {
    if (!file.empty()) return VerifyFile(file);
    if (!data.empty()) return VerifyStopped(data);
    api.BePatient();
    return run.empty() ? api.Post("/v1/verify", "{}") : api.Get(RunPath(run) + "/verify");
  }

  Result<int> Run() {
    const Result<std::string> reply = Check();
    if (!reply) return Fail(reply);
    const json::Object verdict{json::Value(*reply)};
    const int status = verdict["ok"].is_true() ? 0 : 1;
    if (as_json) return PrintJson(*reply) + status;
    for (const json::Value finding : verdict["findings"].Items())
      fmt::print("{}\n", Shown(finding["detail"]));
    PrintRedacted(verdict["redacted"], verdict["redacted_count"], "Redacted");
    const char* well = verdict["redacted"] ? "but for those redactions, all is as it was written"
                                           : "all is as it was written";
    fmt::print("Checked {} in {}: {}.\n", Counted(verdict["events"].Integer().value_or(0), "event"),
               Counted(verdict["runs"].Integer().value_or(0), "run"),
               status == 0 ? well : "not all is as it was written");
    return status;
  }
};
const Listed<Verify> kVerify(Group::kStore, "verify",
                             "Check the hashes, snapshots and indexes; exits 1 on a finding",
                             {"verify", "verify --run order-42", "verify --data ./oncelog-data",
                              "verify order-42.jsonl"});

}  // namespace
}  // namespace oncelog::cli
