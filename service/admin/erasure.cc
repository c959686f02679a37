#include "service/admin/erasure.h"

#include <spdlog/spdlog.h>

#include "base/text.h"
#include "service/features/children/children.h"
#include "service/features/secrets/fingerprints.h"
#include "service/feed/indexer.h"

namespace oncelog::service {
namespace {

// Those that the caller may erase with it.
Result<std::set<std::string>> DescendantsFor(Transaction& transaction) {
  if (transaction.state().version == 0 && !transaction.state().erased)
    return NoSuchRun(transaction.run());
  auto runs = AllDescendants(transaction);
  if (runs)
    std::erase_if(*runs, [&](const std::string& run) { return !transaction.caller().Sees(run); });
  return runs;
}

// The prefixes of the entries that an erasure deals with in that way.
std::vector<std::string> TablesOf(Features features, Table::Erasure erasure,
                                  const std::string& run) {
  std::string letters = {index::kSnapshots, index::kSnapshotSeqs, index::kClosedCalls,
                         index::kImportedTo};
  if (erasure == Table::kScrub) letters = index::kByLabel;
  for (const Feature* feature : features) {
    for (const Table& table : feature->tables) {
      if (table.erasure == erasure) letters += table.letter;
    }
  }
  std::vector<std::string> prefixes;
  for (const char letter : letters)
    prefixes.push_back(erasure == Table::kScrub ? Key(letter) : Key(letter, run));
  return prefixes;
}

Result<void> RecordErasure(Engine& engine, const Caller& caller, const std::string& run,
                           std::string_view reason, std::set<std::string>& descendants) {
  // A family that is too large for one batch goes in parts, and its root last: if that is cut
  // short, the erasure has not succeeded, and asking again finds the rest.
  for (;;) {
    std::set<std::string> left;
    std::string life;
    const auto whole = [&](Transaction& transaction) -> Result<void> {
      transaction.ActFor(caller);
      auto found = DescendantsFor(transaction);
      if (!found || transaction.state().erased) return StatusOf(found);
      left = std::move(*found);
      life = transaction.state().life();
      return left.size() <= kErasedAtOnce ? AddFamilyErased(transaction, left, reason)
                                          : Result<void>();
    };
    if (auto recorded = engine.runs().Perform({run}, whole, Runs::kSeeErased).front(); !recorded)
      return recorded;
    descendants.insert(left.begin(), left.end());
    if (left.size() <= kErasedAtOnce) return {};
    const auto part = [&](Transaction& transaction) {
      transaction.ActFor(caller);
      return DescendsFrom(transaction.state(), life) ? transaction.AddErased(reason)
                                                     : Result<void>();
    };
    if (auto recorded =
            FirstFailure(engine.runs().Perform({left.begin(), left.end()}, part, Runs::kSeeErased));
        !recorded)
      return recorded;
  }
}

// Each run's descendants.
using DoomedRuns = std::map<std::string, std::set<std::string>>;

// Returns once the content of them all is in none of the store's files.
Result<void> Erase(Engine& engine, const Caller& caller, DoomedRuns& families,
                   std::string_view reason) {
  Result<void> recorded;
  std::set<std::string> all;
  for (auto& [run, descendants] : families) {
    if (recorded) recorded = RecordErasure(engine, caller, run, reason, descendants);
    all.insert(run);
    all.insert(descendants.begin(), descendants.end());
  }
  const Result<void> finished = FinishErasures(engine);
  if (!recorded || finished) return recorded;
  // Another run's trouble is none of this caller's.
  for (const std::string& own : all) {
    const auto erasing = engine.log().GetEntry(Key(index::kErasing, own));
    if (!erasing || erasing->has_value()) {
      return Fail(finished.error().code,
                  "the erasure of run '{}' is on the record, but not finished{}", own,
                  caller.prefix.empty() ? ": " + finished.error().message : "");
    }
  }
  return {};
}

Result<std::set<std::string>> WouldErase(Engine& engine, const Caller& caller,
                                         const std::string& run) {
  Result<std::set<std::string>> descendants;
  const auto list = [&](Transaction& transaction) {
    transaction.ActFor(caller);
    descendants = DescendantsFor(transaction);
    return StatusOf(descendants);
  };
  const Result<void> listed = engine.runs().Perform({run}, list, Runs::kSeeErased).front();
  return listed ? descendants : Fail(listed);
}

// Erases all those runs or none, unless the store fails meanwhile, and writes an object for each.
Result<void> EraseAsAsked(Exchange& exchange, Fields& fields, const std::vector<std::string>& runs,
                          json::Writer& out) {
  const bool dry_run = fields.Flag("dry_run");
  const std::string reason =
      fields.String("reason", dry_run ? Fields::kOptional : Fields::kRequired).String();
  if (!dry_run && IsBlank(reason)) fields.Refuse("reason", "must not be blank");
  if (!fields.status()) return fields.status();
  DoomedRuns families;
  for (const std::string& run : runs) {
    if (auto may = exchange.caller.NeedRun(run); !may) return may;
    // A trigger's content can be erased as any other can, and so can what is known of redacted
    // texts.
    if (IsServers(run) && !run.starts_with(kTriggerRuns) && run != kRedactedRun)
      return ServersOwn();
    auto descendants = WouldErase(exchange.engine, exchange.caller, run);
    if (!descendants) return Fail(descendants);
    families[run] = dry_run ? std::move(*descendants) : std::set<std::string>();
  }
  if (auto erased =
          dry_run ? Result<void>() : Erase(exchange.engine, exchange.caller, families, reason);
      !erased)
    return erased;
  for (const auto& [run, descendants] : families) {
    if (!dry_run) spdlog::info("run '{}' is erased{}", run, exchange.caller.AsAsked());
    out.Flat("run", run, "erased", !dry_run, "descendants",
             json::OnlyIf(!descendants.empty(), descendants));
  }
  return {};
}

}  // namespace

Result<void> AddFamilyErased(Transaction& root, const std::set<std::string>& descendants,
                             std::string_view reason) {
  const std::string life = root.state().life();
  if (auto erased = root.AddErased(reason); !erased) return erased;
  for (const std::string& run : descendants) {
    const Result<Transaction*> below = root.Also(run);
    if (!below) return Fail(below);
    (*below)->ActFor(root.caller());
    if (!DescendsFrom((*below)->state(), life)) continue;
    if (auto erased = (*below)->AddErased(reason); !erased) return erased;
  }
  return {};
}

void KeepFirst(Result<void>& first, const std::string& run, const Result<void>& next) {
  if (next) return;
  spdlog::error("run '{}' cannot be erased: {}", run, next.error().message);
  if (first) first = Fail(fmt::format("run '{}' is not erased", run), next);
}

Result<void> FinishErasures(Engine& engine) {
  const std::string table = Key(index::kErasing);
  Result<void> status;
  for (std::string from;;) {
    const auto runs = RunsUnder(engine.log(), table, kErasedAtOnce, from);
    if (!runs || runs->empty()) return runs ? status : Fail(runs);
    from = Key(index::kErasing, runs->back()) + '\0';
    std::vector<std::string> removed;
    std::vector<std::string> gone = TablesOf(engine.features(), Table::kScrub, "");
    log::Batch finished;
    for (const std::string& run : *runs) {
      const std::vector<std::string> own = TablesOf(engine.features(), Table::kDelete, run);
      const Result<void> one = engine.peers().Erase(run, own);
      KeepFirst(status, run, one);
      if (!one) continue;
      removed.push_back(run);
      gone.insert(gone.end(), own.begin(), own.end());
      gone.push_back(Key(index::kRuns, run));
      finished.entries.push_back({Key(index::kErasing, run), std::nullopt});
    }
    auto* indexer = engine.parts().Find<Indexer>();
    if (auto forgotten = indexer != nullptr ? indexer->Forget(*runs) : Result<void>(); !forgotten)
      return forgotten;
    if (removed.empty()) continue;
    if (auto scrubbed = engine.log().Scrub(removed, gone); !scrubbed) return scrubbed;
    if (auto noted = log::AppendAndWait(engine.log(), std::move(finished)); !noted) return noted;
  }
}

Async<std::string> PostErase(Exchange& exchange) {
  return AnswerBody(exchange, Engine::kChores, [&exchange](Fields& fields) -> Result<std::string> {
    fields.AllowOnly({"reason", "dry_run"});
    json::Writer out;
    const Result<void> erased = EraseAsAsked(exchange, fields, {exchange.run}, out);
    return erased ? Result<std::string>(out.Finish()) : Fail(erased);
  });
}

Async<std::string> PostEraseMany(Exchange& exchange) {
  return AnswerBody(exchange, Engine::kChores, [&exchange](Fields& fields) {
    fields.AllowOnly({"runs", "reason", "dry_run"});
    std::vector<std::string> runs;
    for (const json::Value run : fields.Array("runs", Fields::kRequired).Items())
      runs.push_back(run.String());
    if (runs.empty() || runs.size() > kPageItemsMax || !std::ranges::all_of(runs, IsId))
      fields.Refuse("runs", fmt::format("must hold the ids of 1 to {} runs", kPageItemsMax));
    json::Writer out;
    const Result<void> erased =
        EraseAsAsked(exchange, fields, runs, out.BeginObject().BeginArray("runs"));
    return FinishObject(out.EndArray(), erased);
  });
}

}  // namespace oncelog::service
