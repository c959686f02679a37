// `audit`. It trusts nothing that the server says: each proof is checked here.
#include <fcntl.h>

#include <filesystem>

#include "base/io/descriptor.h"
#include "base/merkle.h"
#include "base/signature.h"
#include "service/admin/merkle_tree.h"
#include "service/admin/verify.h"
#include "tools/cli/command.h"
#include "tools/cli/record_file.h"
#include "tools/cli/store/redact.h"

namespace oncelog::cli {
namespace {

struct SignedHead {
  merkle::TreeHead merkle_tree;
  PublicKey key{};
  std::string at;
  std::string json;
};

// What the audit found wrong, as against a failure to carry it out.
template <class... Args>
Failure Disproved(fmt::format_string<Args...> text, Args&&... args) {
  return Fail(Code::kWrongState, text, std::forward<Args>(args)...);
}

Result<SignedHead> ReadHead(const Result<std::string>& text, std::string_view whose) {
  if (!text) return Fail(text);
  const Result<std::string> json = json::Parse(*text);
  const json::Object fields(json ? json::Value(*json) : json::Value());
  const std::int64_t size = fields["size"].Integer().value_or(-1);
  SignedHead head{
      {static_cast<std::uint64_t>(size), {}}, {}, fields["at"].String(), json.value_or("")};
  Signature signature{};
  if (size < 0 || !ParseHex(fields["root"].String(), head.merkle_tree.root) ||
      !ParseHex(fields["key"].String(), head.key) ||
      !ParseHex(fields["signature"].String(), signature)) {
    return Fail(Code::kInvalid, "{} is not a head as `oncelog audit save` writes it", whose);
  }
  if (IsSignedBy(head.key,
                 service::HeadMessage(head.merkle_tree.size, Hex(head.merkle_tree.root), head.at),
                 signature))
    return head;
  return Disproved("the signature on {} is wrong", whose);
}

std::vector<Hash> PathOf(json::Value proof) {
  std::vector<Hash> path;
  for (const json::Value hash : proof["path"].Items()) ParseHex(hash.String(), path.emplace_back());
  return path;
}

// The earlier head is evidence, so it is replaced whole or not at all.
Result<void> Save(const std::string& path, const SignedHead& head) {
  const std::string temporary = fmt::format("{}.new-{}", path, client::NewId().substr(0, 12));
  const Descriptor file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  if (file.number >= 0 && WriteAll(file.number, head.json + '\n') && fsync(file.number) == 0 &&
      std::rename(temporary.c_str(), path.c_str()) == 0)
    return {};
  const std::string why = std::generic_category().message(errno);
  if (file.number >= 0) unlink(temporary.c_str());
  return Fail(Code::kIo, "cannot write {}: {}", path, why);
}

Result<void> CheckGrowth(Api& api, const SignedHead& saved, const SignedHead& now) {
  if (saved.key != now.key)
    return Disproved("the server signs with another key: it is another store");
  if (now.merkle_tree.size < saved.merkle_tree.size) {
    return Disproved("the log has shrunk from {} events to {}", saved.merkle_tree.size,
                     now.merkle_tree.size);
  }
  const auto proof = api.Get(fmt::format("/v1/proofs/consistency?from={}&to={}",
                                         saved.merkle_tree.size, now.merkle_tree.size));
  if (!proof) return Fail(proof);
  if (merkle::ProvesConsistency(saved.merkle_tree, now.merkle_tree, PathOf(json::Value(*proof))))
    return {};
  return Disproved("the log's first {} events are not those of the saved head",
                   saved.merkle_tree.size);
}

// The hash of each of the run's events, computed from its content.
Result<std::vector<Hash>> ChainOf(Api& api, const std::string& run, service::Verdict& verdict) {
  service::ExportVerifier verifier;
  std::vector<Hash> chain;
  const Result<void> read = ForEachExported(api, run, [&](std::string_view line) {
    verifier.Add(std::string(line), chain.size() + 1);
    chain.push_back(verifier.HeadOf(run).hash);
  });
  if (!read) return Fail(read);
  verdict = verifier.Finish();
  if (!verdict.findings.empty()) return Disproved("{}", verdict.findings.front().detail);
  if (verifier.HeadOf(run).version != chain.size())
    return Disproved("the export of run '{}' holds another's events", run);
  return chain;
}

// How many of the chain's events are proved to be in that head. With `all`, they all must be.
Result<Seq> ProveIn(Api& api, const std::string& run, const std::vector<Hash>& chain,
                    const SignedHead& head, bool all) {
  const auto reply =
      api.Get(fmt::format("{}/proof?size={}{}", RunPath(run), head.merkle_tree.size,
                          Parameter("seq", all ? std::to_string(chain.size()) : "")));
  const bool absent = !reply && reply.error().code == Code::kNoSuchEvent;
  if (absent && !all) return 0;
  if (!reply && !absent) return Fail(reply);
  const json::Value proof = absent ? json::Value() : json::Value(*reply);
  const Seq seq = all ? chain.size() : proof["seq"].Integer().value_or(0);
  if (seq >= 1 && seq <= chain.size() &&
      merkle::ProvesInclusion(head.merkle_tree, proof["index"].Integer().value_or(-1),
                              chain[seq - 1], PathOf(proof))) {
    return seq;
  }
  return Disproved("run '{}', as it reads now, is not in the head of {} events", run,
                   head.merkle_tree.size);
}

struct Audit : Remote {
  const std::string& action = Text("ACTION", "", {Required, OneOf({"save", "check"})});
  const std::string& path = Text("FILE", "The head", {Required, NotEmpty});
  const std::string& run = Text("--run", "Also prove that this run is in the log", {NotEmpty});
  const bool& update = Flag("--update", "If all holds, replace the file by the present head");

  Result<SignedHead> PresentHead() {
    return ReadHead(api.Get("/v1/proofs/head"), "the server's head");
  }

  Result<int> SaveFirst() {
    if (!run.empty() || update) return Misused("--run and --update go with `audit check`");
    if (std::error_code error; std::filesystem::exists(path, error)) {
      return Fail(Code::kInvalid,
                  "{} exists; `audit check --update` replaces a head, once the log is seen to have "
                  "grown from it",
                  path);
    }
    const auto head = PresentHead();
    if (const auto saved = head ? Save(path, *head) : Fail(head); !saved) return Fail(saved);
    if (as_json) return PrintJson(head->json);
    fmt::print("Saved the signed head over {} in {}. Keep it out of the operator's reach.\n",
               Counted(head->merkle_tree.size, "event"), Printable(path));
    return 0;
  }

  Result<int> Check() {
    Result<RecordFile> file = RecordFile::Open(path);
    const Result<std::string> text = file ? file->Whole() : Fail(file);
    const auto saved = text ? ReadHead(text, path) : Fail(path, text);
    if (!saved) return Fail(saved);
    // Before the head, which then holds all of it.
    service::Verdict verdict;
    const auto chain = run.empty() ? std::vector<Hash>() : ChainOf(api, run, verdict);
    const auto now = chain ? PresentHead() : Fail(chain);
    if (auto grown = now ? CheckGrowth(api, *saved, *now) : Fail(now); !grown) return Fail(grown);
    const Result<Seq> all = run.empty() ? Seq() : ProveIn(api, run, *chain, *now, true);
    const Result<Seq> earlier =
        all && !run.empty() ? ProveIn(api, run, *chain, *saved, false) : all;
    if (!earlier) return Fail(earlier);
    if (auto kept = update ? Save(path, *now) : Result<void>(); !kept) return Fail(kept);

    json::Writer out;
    out.BeginObject().Field("ok", true, "from", saved->merkle_tree.size, "to",
                            now->merkle_tree.size);
    if (!run.empty()) out.Field("run", run, "events", *all, "events_in_saved_head", *earlier);
    const std::string judged = verdict.ToJson();
    const json::Object told{json::Value(judged)};
    out.Optional("redacted_count", told["redacted_count"]).Optional("redacted", told["redacted"]);
    if (as_json) return PrintJson(out.EndObject().Finish());
    fmt::print("The log has only grown since {}: from {} to {}.\n", Printable(saved->at),
               Counted(saved->merkle_tree.size, "event"), now->merkle_tree.size);
    if (run.empty()) return 0;
    fmt::print("Run {} is in it, with {}. The saved head held the first {}.\n", Printable(run),
               Counted(*all, "event"), *earlier);
    PrintRedacted(told["redacted"], told["redacted_count"],
                  "A head from before a redaction proves nothing of the text that it left, in");
    return 0;
  }

  Result<int> Run() {
    api.BePatient();
    if (action == "save") return SaveFirst();
    Result<int> checked = Check();
    if (checked || checked.error().code != Code::kWrongState) return checked;
    const std::string& why = checked.error().message;
    if (as_json) return PrintJson(json::ObjectOf("ok", false, "detail", why)) + 1;
    fmt::print("The audit failed: {}.\n", Printable(why));
    return 1;
  }
};
const Listed<Audit> kAudit(Group::kStore, "audit",
                           "Save a signed head, or prove that the log has only grown from one",
                           {"audit save head.json", "audit check head.json --run order-42",
                            "audit check head.json --update"});

}  // namespace
}  // namespace oncelog::cli
