#include "service/admin/redaction.h"

#include <spdlog/spdlog.h>

#include "log/chain.h"
#include "service/features/rewinds/blobs.h"
#include "service/features/secrets/fingerprints.h"
#include "service/features/secrets/rewriting.h"
#include "service/feed/indexer.h"

namespace oncelog::service {
namespace {

constexpr std::size_t kMatchBytesMin = 4;
constexpr std::size_t kMatchBytesMax = 8 * kKiB;
constexpr std::size_t kRewrittenBytesAtOnce = 16 * kMiB;

struct Redaction {
  std::string match;
  std::vector<std::string> runs;
  std::string reason;
  bool dry_run = false;
};

struct Rewrite {
  Event event;
  Cleaned cleaned;
};

// What a redaction has come to. Each list has only its first page.
struct Tally {
  struct Place {
    std::string run;
    Seq seq = 0;
    std::string why = {};  // The text is left there.
  };
  std::vector<Place> redacted, left;
  std::size_t redacted_count = 0, left_count = 0;

  void Add(Place place) {
    std::vector<Place>& list = place.why.empty() ? redacted : left;
    ++(place.why.empty() ? redacted_count : left_count);
    if (list.size() < kPageItemsMax) list.push_back(std::move(place));
  }

  std::string ToJson(bool dry_run) const {
    json::Writer out;
    out.BeginObject().Field("dry_run", dry_run, "count", redacted_count).BeginArray("redacted");
    for (const Place& place : redacted) out.Flat("run", place.run, "seq", place.seq);
    out.EndArray().Field("left_count", left_count).BeginArray("left");
    for (const auto& [run, seq, why] : left)
      out.Flat("run", run, "seq", json::OnlyIf(seq != 0, seq), "why", why);
    return out.EndArray().EndObject().Finish();
  }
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

// One run's part in a redaction.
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

// So that no later import brings the text back.
Result<void> Remember(const Exchange& exchange, const Redaction& redaction) {
  const auto add = [&](Transaction& transaction) -> Result<void> {
    transaction.ActFor(exchange.caller);
    for (const std::string& spelling : SpellingsOf(redaction.match)) {
      json::Writer data;
      data.BeginObject().Optional("reason", redaction.reason).BeginArray("events").EndArray();
      WriteFingerprint(data.BeginObject("text"), spelling, exchange.caller.prefix, redaction.runs);
      const Result<Event> added =
          transaction.Add(fmt::format("oncelog:text:{}", transaction.state().version + 1),
                          "run.redacted", data.EndObject().EndObject().Finish());
      if (!added) return Fail(added);
    }
    return {};
  };
  return exchange.engine.runs().Perform({kRedactedRun}, add).front();
}

Result<void> ScrubFiles(Engine& engine, const std::vector<std::string>& runs) {
  if (auto* indexer = engine.parts().Find<Indexer>()) {
    if (auto renewed = indexer->CatchUp(); !renewed) return renewed;
  }
  return engine.log().Scrub(runs, {});
}

Result<std::vector<std::string>> RunsToRedact(const Exchange& exchange,
                                              const Redaction& redaction) {
  for (const std::string& run : redaction.runs) {
    if (auto may = exchange.caller.NeedRun(run); !may) return Fail(may);
    if (const Result<Event> last = LastEvent(exchange.engine.log(), run); !last) return Fail(last);
  }
  if (!redaction.runs.empty()) return redaction.runs;
  auto runs = RunsUnder(exchange.engine.log(), Key(index::kRuns));
  if (!runs) return runs;
  std::erase_if(*runs, [&](const std::string& run) {
    return !exchange.caller.Sees(run) || (IsServers(run) && !run.starts_with(kTriggerRuns) &&
                                          !run.starts_with("oncelog:canonical"));
  });
  return runs;
}

Result<std::string> Redact(const Exchange& exchange, const Redaction& redaction) {
  const auto runs = RunsToRedact(exchange, redaction);
  if (!runs) return Fail(runs);
  if (auto noted = redaction.dry_run ? Result<void>() : Remember(exchange, redaction); !noted)
    return Fail(noted);
  const Finder finder = TextFinder(redaction.match);
  Tally tally;
  // Those of earlier redactions too, so that asking again finishes one that was cut short.
  std::vector<std::string> rewritten;
  for (const std::string& run : *runs) {
    if (exchange.engine.stopping())
      return Fail(Code::kOutcomeUnknown, "the server is stopping; send it again");
    const Result<bool> done = RunRedactor(exchange, redaction, finder, run, tally).Redact();
    if (done == true) rewritten.push_back(run);
    if (done || done.error().code == Code::kErased || done.error().code == Code::kNoSuchRun)
      continue;
    if (done.error().code != Code::kCorrupt) return Fail(done);
    tally.Add({run, 0, done.error().message});
    rewritten.push_back(run);
  }
  if (redaction.dry_run) return tally.ToJson(true);
  if (auto scrubbed = rewritten.empty() ? Result<void>() : ScrubFiles(exchange.engine, rewritten);
      !scrubbed)
    return Fail("the text is out of the events, but may be in the files; send it again", scrubbed);
  spdlog::info("{} events are redacted{}", tally.redacted_count, exchange.caller.AsAsked());
  return tally.ToJson(false);
}

}  // namespace

Async<std::string> PostRedact(Exchange& exchange) {
  return AnswerBody(exchange, Engine::kChores, [&exchange](Fields& fields) -> Result<std::string> {
    fields.AllowOnly({"match", "runs", "reason", "dry_run"});
    Redaction redaction{fields.Text("match", Fields::kRequired, kMatchBytesMax),
                        {},
                        fields.Text("reason", Fields::kOptional, kErrorBytesMax),
                        fields.Flag("dry_run")};
    const json::Value runs = fields.Array("runs");
    std::set<std::string> named;
    for (const json::Value run : runs.Items()) named.insert(run.String());
    redaction.runs.assign(named.begin(), named.end());
    if (runs &&
        (named.empty() || named.size() > kPageItemsMax || !std::ranges::all_of(named, IsId)))
      fields.Refuse("runs", fmt::format("must hold 1 to {} ids, or be left out", kPageItemsMax));
    if (redaction.match.size() < kMatchBytesMin || IsBlank(redaction.match))
      fields.Refuse("match", fmt::format("must have at least {} bytes of text", kMatchBytesMin));
    if (redaction.reason.find(redaction.match) != std::string::npos)
      fields.Refuse("reason", "must not hold the text, since it stays in the log");
    if (!fields.status()) return Fail(fields.status());
    return Redact(exchange, redaction);
  });
}

}  // namespace oncelog::service
