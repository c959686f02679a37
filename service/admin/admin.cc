#include "service/admin/admin.h"

#include <spdlog/spdlog.h>

#include "base/text.h"
#include "service/admin/erasure.h"
#include "service/admin/export.h"
#include "service/admin/import.h"
#include "service/admin/merkle_tree.h"
#include "service/admin/redaction.h"
#include "service/admin/retention.h"
#include "service/admin/verify.h"

namespace oncelog::service {
namespace {

Async<std::string> PostBackup(Exchange& exchange) {
  return AnswerBody(exchange, Engine::kChores, [&exchange](Fields& fields) -> Result<std::string> {
    fields.AllowOnly({"directory", "keep"});
    const std::string directory = fields.String("directory", Fields::kRequired).String();
    if (!directory.starts_with('/') || directory.find('\0') != std::string::npos)
      fields.Refuse("directory", "must be an absolute path on the server's machine");
    const auto keep = fields.Integer("keep", Fields::kOptional, 1, UINT32_MAX).value_or(0);
    if (!fields.status()) return Fail(fields.status());
    log::Log& log = exchange.engine.log();
    // So that a store restored from it signs as this one does.
    const Result<SecretKey> key = SigningKey(log);
    const Result<log::BackupInfo> made = key ? log.Backup(directory, keep) : Fail(key);
    if (!made) return Fail(made);
    spdlog::info("backup {} is in {}{}", made->number, Printable(directory),
                 exchange.caller.AsAsked());
    return json::ObjectOf("backup", made->number, "directory", directory, "bytes", made->bytes);
  });
}

Result<std::string> VerdictJson(const Result<Verdict>& verdict) {
  if (!verdict) return Fail(verdict);
  return verdict->ToJson();
}

Async<std::string> PostVerify(Exchange& exchange) {
  return AnswerBody(exchange, Engine::kChores,
                    [&engine = exchange.engine](Fields& fields) -> Result<std::string> {
                      fields.AllowOnly({});
                      if (!fields.status()) return Fail(fields.status());
                      return VerdictJson(VerifyStore(engine.log(), engine.features(),
                                                     [&] { return !engine.stopping(); }));
                    });
}

Async<std::string> GetVerdict(Exchange& exchange) {
  return Answer(exchange, Engine::kProofs, [&exchange] {
    return VerdictJson(VerifyRun(exchange.engine.log(), exchange.engine.features(), exchange.run));
  });
}

MerkleTree& MerkleTreeOf(Exchange& exchange) { return exchange.engine.parts().Get<MerkleTree>(); }

Async<std::string> GetHead(Exchange& exchange) {
  return Answer(exchange, Engine::kProofs,
                [&exchange] { return MerkleTreeOf(exchange).Head(exchange.engine.clock()); });
}

Async<std::string> GetConsistency(Exchange& exchange) {
  const std::optional<std::uint64_t> from = exchange.query.Count("from");
  const std::optional<std::uint64_t> to = exchange.query.Count("to");
  if (!from) exchange.query.Refuse("from", "is required");
  return Answer(exchange, Engine::kProofs, [=, &exchange] {
    return MerkleTreeOf(exchange).Consistency(from.value_or(0), to);
  });
}

Async<std::string> GetInclusion(Exchange& exchange) {
  const std::optional<Seq> seq = exchange.query.Count("seq", 1);
  const std::optional<std::uint64_t> size = exchange.query.Count("size");
  return Answer(exchange, Engine::kProofs, [=, &exchange] {
    return MerkleTreeOf(exchange).Inclusion(exchange.run, seq, size);
  });
}

void StartAdmin(Engine& engine) {
  engine.parts().Make<MerkleTree>(engine.log());
  StartRetention(engine);
  // For one that failed, or that another server left unfinished.
  constexpr Millis kFinishEveryMs = 10'000;
  engine.Every(kFinishEveryMs, Engine::kChores,
               [&engine] { static_cast<void>(FinishErasures(engine)); });
}

constexpr Access kOperator{kAdmin, true};
// What these show, a reader of the whole feed could work out.
constexpr Access kAuditor{kRead | kAdmin, true};

}  // namespace

const Feature& AdminFeature() {
  static const Feature kFeature{
      .routes =
          {
              {"POST", "/v1/runs/{run}/erase", {.scopes = kAdmin, .servers_runs = true}, PostErase},
              {"POST", "/v1/erase", {kAdmin}, PostEraseMany},
              {"POST", "/v1/redact", {kAdmin}, PostRedact},
              {"POST", "/v1/retention", kOperator, PostRetention},
              {"GET",
               "/v1/runs/{run}/export",
               {kRead},
               GetExport,
               {"after", "before", "limit", "blobs"}},
              {"POST", "/v1/import", {kAdmin}, PostImport, {"more"}},
              {"POST", "/v1/backup", kOperator, PostBackup},
              {"POST", "/v1/verify", kOperator, PostVerify},
              {"GET", "/v1/runs/{run}/verify", {kRead}, GetVerdict},
              {"GET", "/v1/runs/{run}/proof", {kRead}, GetInclusion, {"seq", "size"}},
              {"GET", "/v1/proofs/head", kAuditor, GetHead},
              {"GET", "/v1/proofs/consistency", kAuditor, GetConsistency, {"from", "to"}},
          },
      .start = StartAdmin,
  };
  return kFeature;
}

}  // namespace oncelog::service
