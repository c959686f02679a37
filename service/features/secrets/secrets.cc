#include "service/features/secrets/secrets.h"

#include "log/chain.h"
#include "projector/redaction.h"
#include "service/features/approvals/approvals.h"
#include "service/features/secrets/fingerprints.h"
#include "service/features/secrets/rewriting.h"
#include "service/features/secrets/scan.h"
#include "service/runs/reply_mask.h"

namespace oncelog::service {
namespace {

// What is masked. Thread-safe.
class Masks {
 public:
  void Configure(Finder finder) {
    const std::lock_guard lock(mutex_);
    configured_ = std::make_shared<const Finder>(std::move(finder));
  }
  std::shared_ptr<const Finder> configured() const {
    const std::lock_guard lock(mutex_);
    return configured_;
  }

  void NoteRedacted() { ++changes_; }
  Result<std::shared_ptr<const Fingerprints>> Redacted(const log::Reader& log) {
    const std::uint64_t changes = changes_;
    std::unique_lock lock(mutex_);
    if (read_at_ == changes) return redacted_;
    lock.unlock();
    const auto all = std::make_shared<Fingerprints>();
    const auto read = log.Read(kRedactedRun, {}, [&](const Event& event) {
      if (event->kind() == fb::Kind::run_erased) *all = {};
      all->Add(event.data()["text"]);
      return true;
    });
    if (!read) return Fail(read);
    lock.lock();
    read_at_ = changes;
    return redacted_ = all;
  }

 private:
  std::atomic<std::uint64_t> changes_ = 1;
  mutable std::mutex mutex_;
  std::shared_ptr<const Finder> configured_ = std::make_shared<const Finder>(CredentialFinder());
  std::uint64_t read_at_ = 0;
  std::shared_ptr<const Fingerprints> redacted_;
};

Result<void> MaskImported(Transaction& transaction, Draft& draft) {
  auto& masks = transaction.around().parts.Get<Masks>();
  const auto redacted = masks.Redacted(transaction.history().log());
  if (!redacted) return Fail(redacted);
  fb::EventT& event = draft.event;
  const Finder finder = AllOf({*masks.configured(), (*redacted)->FinderFor(event.run)});
  if (!finder) return {};
  const Cleaned cleaned =
      Clean(event.kind, json::Value(event.data), json::Value(event.meta), finder);
  if (cleaned.count == 0) return {};
  auto masked = projector::MakeDraft(event.id, event.type, json::Value(cleaned.data),
                                     json::Value(cleaned.meta));
  if (!masked) return Fail("with its secrets masked", masked);
  event.data = cleaned.data;
  event.meta = cleaned.meta;
  event.action = masked->event.action;
  event.once = masked->event.once;
  event.prompt_digest = masked->event.prompt_digest;
  event.policies = std::move(masked->event.policies);
  draft.input_digest = masked->input_digest;
  draft.payload_digest = log::PayloadDigest(event);
  draft.masked = cleaned.count;
  return {};
}

bool IsMarked(std::string_view text) { return projector::MarksIn(text) > 0; }

Result<void> KeepSecretsOut(Transaction& transaction, Draft& draft) {
  const fb::EventT& event = draft.event;
  // An operation that is decided again brings the same draft.
  if (event.imported && draft.masked == 0) {
    if (auto masked = MaskImported(transaction, draft); !masked) return masked;
  }
  if (draft.masked > 0) NoteDecided(draft, "masked", std::to_string(draft.masked));

  // A replay that has met the mark may take a done step for a new one, or send the mark to a tool.
  if (event.kind == fb::Kind::tool_intent && event.epoch != 0 && event.repeat != fb::Repeat::safe &&
      (IsMarked(event.id) || IsMarked(event.data)))
    NoteApproval(draft);
  return {};
}

// An imported call may be open, and have lost part of its input.
Result<void> HoldMarkedCalls(Transaction& transaction, const Event& event) {
  if (event->kind() != fb::Kind::lease_began) return {};
  for (const Call& call : std::vector(transaction.state().calls)) {
    if (call.repeat == fb::Repeat::safe || call.guards.needs_approval || call.guards.approvals > 0)
      continue;
    const Result<Event> intent = transaction.history().Read(call.intent);
    if (!intent) return Fail(intent);
    if (!(*intent)->imported() || !IsMarked(intent->data().text())) continue;
    if (auto held = Hold(transaction, call, "masked"); !held) return held;
  }
  return {};
}

// A rewind, a fork or a reader of the past sees changed events from before the run.redacted.
Result<void> DropSignatures(const History& history, const State& state,
                            projector::Transcript& transcript) {
  const auto last = LastIn(history.log(), history.run(), History::kLatest, "run.redacted");
  if (!last) return Fail(last);
  if (const std::optional<Event>& redacted = *last) {
    const auto place = projector::Place(std::min((*redacted)->seq(), state.version));
    transcript.signed_from = std::max(transcript.signed_from, place);
  }
  return {};
}

void FindInRecord(json::Value record, const Finder& finder, std::vector<Holder>& holders) {
  // A piece of streamed text may hold part of a secret, and show no sign of it.
  const Finder whole = [](std::string_view text, std::vector<Secret>& found) {
    found.push_back({0, text.size()});
  };
  if (record.text().find("stream.text") != std::string::npos && record["type"].is("stream.text")) {
    FindHolders(record["data"]["text"], whole, holders);
    FindHolders(record["meta"], finder, holders);
    return;
  }
  // A sink knows a row again by these, and sorts it by its times.
  constexpr auto kIdentities =
      std::to_array<std::string_view>({"at", "call", "cursor", "hash", "id", "key", "life",
                                       "parent", "parent_call", "run", "table", "type"});
  record.ForEach([&](json::Value member, json::Value value) {
    const std::string name = member.String();
    if ((name == "events" || name == "rows") && value.is_array()) {
      for (const json::Value item : value.Items()) FindInRecord(item, finder, holders);
    } else if (std::ranges::count(kIdentities, name) == 0 && !name.ends_with("_at")) {
      FindHolders(value, finder, holders);
    }
    return true;
  });
}

// A page of events or rows, or a call.
std::string MaskedReply(const Masks& masks, std::string_view reply) {
  std::vector<Holder> holders;
  if (const auto finder = masks.configured(); *finder)
    FindInRecord(json::Value(reply), *finder, holders);
  return WithoutSecrets(reply, holders);
}

void StartSecrets(Engine& engine) {
  auto& masks = engine.parts().Make<Masks>();
  engine.parts().Make<ReplyMask>().apply = std::bind_front(MaskedReply, std::cref(masks));
  engine.OnDurable([&](const Staged& staged, const State& before, const State& after) {
    if (&before != &after && staged.batch.extensions.front().run == kRedactedRun)
      masks.NoteRedacted();
  });
  engine.OnElsewhere([&](std::string_view run, std::string_view /*type*/) {
    if (run.empty() || run == kRedactedRun) masks.NoteRedacted();
  });
}

}  // namespace

void ConfigureSecrets(Engine& engine, Finder finder) {
  engine.parts().Get<Masks>().Configure(std::move(finder));
}

const Feature& SecretsFeature() {
  static const Feature kFeature{
      .routes = {{"POST", "/v1/scan", {kRead}, PostScan}},
      .start = StartSecrets,
      .before = KeepSecretsOut,
      .after = HoldMarkedCalls,
      .transcript = DropSignatures,
  };
  return kFeature;
}

}  // namespace oncelog::service
