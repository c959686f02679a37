// Verifying an export, and the verdict of every kind of verifying.
#include <set>

#include "base/json_writer.h"
#include "log/chain.h"
#include "projector/intent.h"
#include "projector/redaction.h"
#include "service/admin/export.h"
#include "service/admin/verify.h"

namespace oncelog::service {

namespace {

// No hash covers one that is unknown, or that comes twice, and a reader might believe it.
bool HasForeignMember(json::Value line) {
  std::set<std::string> left = {"run",   "seq",      "id",       "type",     "at",
                                "actor", "epoch",    "imported", "hash",     "data",
                                "meta",  "last_seq", "salt",     "resolved", "decided"};
  const json::Object all(line);
  if (all["redacted"].is_true()) left.insert({"redacted", "payload_digest", "kept"});
  return std::ranges::any_of(
      all.members(), [&](const auto& member) { return left.erase(member.name.String()) == 0; });
}

}  // namespace

void Verdict::Add(std::string_view run, std::string detail) {
  constexpr std::size_t kFindingsMax = 100;
  if (findings.size() == kFindingsMax) return;
  if (!run.empty() && std::ranges::count(findings, run, &Finding::run) > 0) return;
  findings.push_back({std::string(run), std::move(detail)});
}

void Verdict::NoteRedacted(std::string_view run, Seq seq) {
  if (++redacted_count <= kPageItemsMax) redacted.emplace_back(run, seq);
}

std::string Verdict::ToJson() const {
  json::Writer out;
  out.BeginObject().Field("ok", findings.empty()).Field("runs", runs).Field("events", events);
  if (redacted_count > 0) {
    out.Field("redacted_count", redacted_count).BeginArray("redacted");
    for (const auto& [run, seq] : redacted) out.Flat("run", run, "seq", seq);
    out.EndArray();
  }
  out.BeginArray("findings");
  for (const auto& [run, detail] : findings)
    out.Flat("run", run.empty() ? std::nullopt : std::optional(run), "detail", detail);
  return out.EndArray().EndObject().Finish();
}

void Unvouched::Add(const Event& event) {
  if (event.redacted() || event->kind() == fb::Kind::run_redacted)
    Add(*std::unique_ptr<fb::EventT>(event->UnPack()));
}

void Unvouched::Add(const fb::EventT& event) {
  if (!event.kept.empty()) {
    const bool marked = projector::MarksIn(event.data) + projector::MarksIn(event.meta) > 0;
    digests_[event.seq] = marked ? std::optional(Hex(log::RedactedDigest(event))) : std::nullopt;
  }
  // One that is itself redacted is vouched for in its turn.
  if (event.kind != fb::Kind::run_redacted) return;
  for (const json::Object& listed : json::Value(event.data)["events"].Objects()) {
    const auto known = digests_.find(listed["seq"].Integer().value_or(0));
    if (known != digests_.end() && known->first < event.seq &&
        known->second == listed["digest"].String())
      digests_.erase(known);
  }
}

Result<void> Unvouched::Check(std::string_view run) const {
  if (digests_.empty()) return {};
  return Fail(Code::kCorrupt,
              "event {} of run '{}' was changed: no redaction on the record gives it",
              digests_.begin()->first, run);
}

void ExportVerifier::Add(const Result<std::string>& line, std::uint64_t number) {
  Result<ExportedLine> parsed = line ? ParseExported(*line) : Fail(line);
  if (!parsed) {
    return verdict_.Add(
        "", fmt::format("line {} is no event of an export: {}", number, parsed.error().message));
  }
  fb::EventT& event = parsed->draft.event;
  Chain& chain = chains_[event.run];
  ++verdict_.events;
  const auto broken = [&](Seq seq, std::string_view how) {
    if (std::exchange(chain.broken, true)) return;
    verdict_.Add(event.run,
                 fmt::format("line {}: event {} of run '{}' {}", number, seq, event.run, how));
  };
  if (event.seq <= chain.head.version) return broken(event.seq, "comes twice");
  if (event.seq > chain.head.version + 1)
    return broken(chain.head.version + 1, "was dropped or moved");
  const Hash hash = log::ChainHash(chain.head.hash, event, parsed->draft.payload_digest);
  if (Hex(hash) != parsed->hash)
    return broken(event.seq, "was changed: it does not match its hash");
  if (HasForeignMember(json::Value(*line))) broken(event.seq, "was changed: a member was added");
  if (event.seq == 1 && parsed->last_seq == 0) broken(1, "was changed: it lacks last_seq");
  if (event.seq == 1)
    chain = {.head = {}, .first_hash = hash, .last_seq = parsed->last_seq, .broken = chain.broken};
  chain.head = {event.seq, hash};
  chain.unvouched.Add(event);
  if (!event.kept.empty()) verdict_.NoteRedacted(event.run, event.seq);
  if (event.kind != fb::Kind::tool_intent) return;
  const std::string key = projector::KeyOf(event.run, chain.first_hash, ++chain.step, event.tool,
                                           parsed->draft.input_digest);
  if (event.step != chain.step || event.key != key)
    broken(event.seq, "was changed: its step or its key is wrong");
}

Verdict ExportVerifier::Finish() {
  for (const auto& [run, chain] : chains_) {
    if (chain.broken) continue;
    if (chain.head.version < chain.last_seq) {
      verdict_.Add(run, fmt::format("event {} of run '{}' was dropped: its export went on to {}",
                                    chain.head.version + 1, run, chain.last_seq));
    }
    if (auto vouched = chain.unvouched.Check(run); !vouched)
      verdict_.Add(run, vouched.error().message);
  }
  verdict_.runs = chains_.size();
  return verdict_;
}

}  // namespace oncelog::service
