#include "service/admin/redact_run.h"

#include "log/chain.h"
#include "service/features/rewinds/blobs.h"
#include "service/features/secrets/rewriting.h"

namespace oncelog::service {
namespace {

constexpr std::size_t kRewrittenBytesAtOnce = 16 * kMiB;

struct Rewrite {
  Event event;
  Cleaned cleaned;
};

// Empty if the event may change.
Result<std::string> WhyItMustStay(const Transaction& transaction, const Event& event) {
  if (IsServers(transaction.run())) return "the server acts on this run; set it anew, and erase it";
  const Result<bool> unfinished = transaction.history().AwaitsImport(transaction.state());
  if (!unfinished) return Fail(unfinished);
  if (*unfinished) return "the run's import is unfinished";
  const bool intent = event->kind() == fb::Kind::tool_intent;
  const Call* call = transaction.state().OpenCall(intent ? event.id() : Text(event->call()));
  if (call == nullptr || call->input() != event->seq() || event->imported() ||
      transaction.state().has_ended())
    return "";
  return fmt::format("call '{}' may still run with it; settle or cancel that first", call->id);
}

// kInvalid says why the event must stay.
Result<Event> Replacement(Transaction& transaction, const Rewrite& rewrite) {
  const Event& event = rewrite.event;
  const History& history = transaction.history();
  const auto now = history.Find(event.id());
  if (!now) return Fail(now);
  if (const std::optional<Event>& stored = *now; !stored || stored->bytes() != event.bytes())
    return Fail(Code::kUnavailable, "run '{}' was changed meanwhile; send it again", event.run());
  const Result<std::string> why = WhyItMustStay(transaction, event);
  if (!why || !why->empty()) return why ? Fail(Code::kInvalid, "{}", *why) : Fail(why);

  std::string tool(Text(event->tool()));
  if (event->kind() == fb::Kind::tool_approval) {
    const Result<Call> call = history.NeedCall(transaction.state(), Text(event->call()));
    if (!call) return Fail(call);
    tool = call->tool;
  }
  if (event->seq() != 1) return Redacted(event, rewrite.cleaned, tool, false);
  // The ids of a run's blobs depend on its first salt.
  const Result<Transaction*> blobs = transaction.Also(BlobRun(transaction.state()));
  if (!blobs) return Fail(blobs);
  return Redacted(event, rewrite.cleaned, tool, (*blobs)->state().version > 0);
}

class RunRedactor {
 public:
  RunRedactor(const Exchange& exchange, const Redaction& redaction, const Finder& finder,
              std::string run, Tally& tally)
      : engine_(exchange.engine),
        caller_(exchange.caller),
        redaction_(redaction),
        finder_(finder),
        run_(std::move(run)),
        tally_(tally) {}

  // Returns whether the store's files may hold earlier forms of its events.
  Result<bool> Redact() {
    if (const Result<Event> last = LastEvent(engine_.log(), run_); !last) return Fail(last);
    if (Holds(run_)) tally_.Add({run_, 0, "it is in the run's id"});
    // The last round reads what was appended meanwhile, which may be a copy.
    for (bool again = true; again;) {
      const auto read = engine_.log().Read(run_, {read_to_}, [&](const Event& event) {
        Look(event);
        return planned_.size() < kBatchEventsMax && planned_bytes_ < kRewrittenBytesAtOnce;
      });
      if (!read) return UnlessErased(engine_.log(), run_, read.error());
      while (planned_.empty() && !parts_.empty()) LookAtPart(parts_.begin()->first);
      again = !planned_.empty();
      if (auto written = again ? WritePlanned() : Result<void>(); !written) return Fail(written);
    }
    if (auto looked = has_files_ ? LookAtFiles() : Result<void>(); !looked) return Fail(looked);
    return was_redacted_;
  }

 private:
  bool Holds(std::string_view text) const { return !SecretsIn(text, finder_).empty(); }

  void Look(const Event& event) {
    read_to_ = event->seq();
    const fb::Kind kind = event->kind();
    was_redacted_ |= kind == fb::Kind::run_redacted;
    has_files_ |= kind == fb::Kind::checkpoint;
    if (event.stripped()) return;
    if (Holds(event.id())) tally_.Add({run_, event->seq(), "it is in the event's id"});
    if (kind == fb::Kind::stream_text)
      return parts_[event.decided()["part"].Integer().value_or(0)].push_back(event);
    if (kind == fb::Kind::stream_closed) LookAtPart(event.data()["part"].Integer().value_or(0));
    Plan(event, finder_);
  }

  void Plan(const Event& event, const Finder& finder) {
    Cleaned cleaned = Clean(event->kind(), event.data(), event.meta(), finder);
    if (!cleaned.left.empty()) {
      tally_.Add({run_, event->seq(),
                  fmt::format("it is in '{}', which the run's rules read", cleaned.left)});
    }
    if (cleaned.count == 0) return;
    planned_bytes_ += event.bytes().size();
    planned_.push_back({event, std::move(cleaned)});
  }

  // Streamed text comes in pieces that are shorter than most secrets.
  void LookAtPart(std::int64_t part) {
    const std::vector<Event> pieces = std::move(parts_[part]);
    parts_.erase(part);
    std::string whole;
    for (const Event& piece : pieces) whole += piece.data()["text"].String();
    const std::vector<Secret> secrets = SecretsIn(whole, finder_);
    auto first = secrets.begin();
    for (std::size_t begin = 0; const Event& piece : pieces) {
      const std::string own = piece.data()["text"].String();
      const std::size_t end = begin + own.size();
      while (first != secrets.end() && first->end <= begin) ++first;
      Plan(piece, [&](std::string_view text, std::vector<Secret>& found) {
        if (text != own || own.empty()) return finder_(text, found);
        for (auto next = first; next != secrets.end() && next->begin < end; ++next)
          found.push_back({std::max(next->begin, begin) - begin, std::min(next->end, end) - begin});
      });
      begin = end;
    }
  }

  // A checkpoint's files are known by their hashes, so they cannot change.
  Result<void> LookAtFiles() {
    const auto first = engine_.HistoryOf(run_).Load(1);
    if (!first) return Fail(first);
    return engine_.log().Read(BlobRun(first->state), {}, [&](const Event& blob) {
      if (!Holds(FromBase64(blob.data()["base64"].String()))) return true;
      tally_.Add({run_, 0, "a checkpoint's file holds it; only erasing the run removes that"});
      return false;
    });
  }

  Result<void> WritePlanned() {
    std::vector<Tally::Place> places;
    const auto write = [&](Transaction& transaction) -> Result<void> {
      places.clear();
      std::vector<Event> replacements;
      for (const Rewrite& rewrite : planned_) {
        const Result<Event> made = Replacement(transaction, rewrite);
        if (!made && made.error().code != Code::kInvalid && made.error().code != Code::kTooLarge)
          return Fail(made);
        places.push_back({run_, rewrite.event->seq(), made ? "" : made.error().message});
        if (made && !redaction_.dry_run) replacements.push_back(*made);
      }
      return replacements.empty() ? Result<void>() : Record(transaction, std::move(replacements));
    };
    if (auto written = engine_.runs().Perform({run_}, write).front(); !written) return written;
    for (Tally::Place& place : places) tally_.Add(std::move(place));
    planned_.clear();
    planned_bytes_ = 0;
    return {};
  }

  Result<void> Record(Transaction& transaction, std::vector<Event> replacements) const {
    json::Writer data;
    data.BeginObject().Optional("reason", redaction_.reason).BeginArray("events");
    for (const Event& event : replacements) {
      fb::EventT fields;
      event->UnPackTo(&fields);
      data.Flat("seq", fields.seq, "digest", Hex(log::RedactedDigest(fields)));
    }
    transaction.ActFor(caller_);
    const Result<Event> added =
        transaction.Add(fmt::format("oncelog:redacted:{}", transaction.state().version + 1),
                        "run.redacted", data.EndArray().EndObject().Finish());
    transaction.staged().batch.replacements = std::move(replacements);
    transaction.attachment().reset();
    return StatusOf(added);
  }

  Engine& engine_;
  const Caller& caller_;
  const Redaction& redaction_;
  const Finder& finder_;
  const std::string run_;
  Tally& tally_;
  Seq read_to_ = 0;
  bool was_redacted_ = false;
  bool has_files_ = false;
  std::map<std::int64_t, std::vector<Event>> parts_;
  std::vector<Rewrite> planned_;
  std::size_t planned_bytes_ = 0;
};

}  // namespace

void Tally::Add(Place place) {
  std::vector<Place>& list = place.why.empty() ? redacted : left;
  ++(place.why.empty() ? redacted_count : left_count);
  if (list.size() < kPageItemsMax) list.push_back(std::move(place));
}

std::string Tally::ToJson(bool dry_run) const {
  json::Writer out;
  out.BeginObject().Field("dry_run", dry_run, "count", redacted_count).BeginArray("redacted");
  for (const Place& place : redacted) out.Flat("run", place.run, "seq", place.seq);
  out.EndArray().Field("left_count", left_count).BeginArray("left");
  for (const auto& [run, seq, why] : left)
    out.Flat("run", run, "seq", json::OnlyIf(seq != 0, seq), "why", why);
  return out.EndArray().EndObject().Finish();
}

Result<bool> RedactRun(const Exchange& exchange, const Redaction& redaction, const Finder& finder,
                       const std::string& run, Tally& tally) {
  return RunRedactor(exchange, redaction, finder, run, tally).Redact();
}

}  // namespace oncelog::service
