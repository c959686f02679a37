#include "service/admin/redaction.h"

#include <spdlog/spdlog.h>

#include "service/admin/redact_run.h"
#include "service/features/children/children.h"
#include "service/features/forks/forks.h"
#include "service/features/secrets/fingerprints.h"
#include "service/features/secrets/rewriting.h"
#include "service/features/tasks/task_book.h"
#include "service/feed/indexer.h"

namespace oncelog::service {
namespace {

constexpr std::size_t kMatchBytesMin = 4;
constexpr std::size_t kMatchBytesMax = 8 * kKiB;

bool IsGone(const Error& error) {
  return error.code == Code::kErased || error.code == Code::kNoSuchRun;
}

// So that no later import brings the text back.
Result<void> Remember(const Exchange& exchange, const Redaction& redaction) {
  const auto add = [&](Transaction& transaction) -> Result<void> {
    if (transaction.state().erased && transaction.state().version > 0)
      return Fail(Code::kUnavailable, "run '{}' is being erased; send it again", kRedactedRun);
    transaction.ActFor(exchange.caller);
    for (const std::string& spelling : SpellingsOf(redaction.match)) {
      json::Writer data;
      data.BeginObject().BeginArray("events").EndArray();
      WriteFingerprint(data.BeginObject("text"), spelling, exchange.caller.prefix, redaction.runs);
      const Result<Event> added =
          transaction.Add(fmt::format("oncelog:text:{}", transaction.state().version + 1),
                          "run.redacted", data.EndObject().EndObject().Finish());
      if (!added) return Fail(added);
    }
    return {};
  };
  return exchange.engine.runs().Perform({kRedactedRun}, add, Runs::kSeeErased).front();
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
    return !exchange.caller.Sees(run) ||
           (IsServers(run) && !run.starts_with(kTriggerRuns) && run != kCanonRun);
  });
  return runs;
}

// The origins, forks, parents and children of those runs, and theirs in turn. They share text.
Result<std::set<std::string>> RelativesOf(const Exchange& exchange, std::vector<std::string> runs) {
  std::set<std::string> met(runs.begin(), runs.end());
  std::set<std::string> relatives;
  while (!runs.empty()) {
    std::set<std::string> near;
    const auto list = [&](Transaction& transaction) -> Result<void> {
      const State& state = transaction.state();
      if (state.version == 0 || state.erased) return {};
      const auto forks = ForksOf(transaction.history().log(), state);
      const auto descendants = forks ? AllDescendants(transaction) : Fail(forks);
      if (!descendants) return Fail(descendants);
      near.insert(forks->begin(), forks->end());
      near.insert(descendants->begin(), descendants->end());
      near.insert({state.origin->run, state.family->parent});
      return {};
    };
    const auto listed = FirstFailure(
        exchange.engine.runs().Perform(std::exchange(runs, {}), list, Runs::kSeeErased));
    if (!listed) return Fail(listed);
    for (const std::string& run : near) {
      if (run.empty() || !exchange.caller.Sees(run) || !met.insert(run).second) continue;
      relatives.insert(run);
      runs.push_back(run);
    }
  }
  return relatives;
}

// Where else the text is, which the caller would not expect.
Result<void> LookBeyond(const Exchange& exchange, const Redaction& redaction, const Finder& finder,
                        Tally& tally) {
  if (redaction.runs.empty()) {
    return StatusOf(exchange.engine.log().Follow("", "run.erased", [&](const Event& event, auto) {
      if (exchange.caller.Sees(event.run()) &&
          Clean(event->kind(), event.data(), event.meta(), finder).count > 0)
        tally.Add({std::string(event.run()), 0, "it is in the reason for the run's erasure"});
      return true;
    }));
  }
  const auto relatives = RelativesOf(exchange, redaction.runs);
  if (!relatives) return Fail(relatives);
  const Redaction trial{redaction.match, {}, "", true};
  for (const std::string& run : *relatives) {
    Tally own;
    const Result<bool> tried = RedactRun(exchange, trial, finder, run, own);
    if (!tried && !IsGone(tried.error())) return Fail(tried);
    if (own.redacted_count + own.left_count > 0)
      tally.Add({run, 0, "this origin, fork, parent or child holds it too; name it as well"});
  }
  return {};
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
    const Result<bool> done = RedactRun(exchange, redaction, finder, run, tally);
    if (done == true) rewritten.push_back(run);
    if (done || IsGone(done.error())) continue;
    if (done.error().code != Code::kCorrupt) return Fail(done);
    tally.Add({run, 0, done.error().message});
    rewritten.push_back(run);
  }
  if (auto looked = LookBeyond(exchange, redaction, finder, tally); !looked) return Fail(looked);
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
