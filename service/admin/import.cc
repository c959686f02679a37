#include "service/admin/import.h"

#include "base/text.h"
#include "log/chain.h"
#include "projector/redaction.h"
#include "service/admin/export.h"
#include "service/admin/verify.h"
#include "service/engine/restored.h"
#include "service/features/budgets/budgets.h"
#include "service/features/tasks/task_book.h"

namespace oncelog::service {
namespace {

Failure OtherHistory(const Transaction& transaction, Seq seq) {
  return Fail(Code::kIdConflict,
              "run '{}' is here with another history: it differs at or before seq {}",
              transaction.run(), seq);
}

// The run of the server's that alone has events of that kind. Empty for a kind that any run may
// have.
std::string_view HomeOf(fb::Kind kind) {
  using enum fb::Kind;
  if (kind == trigger_set || kind == trigger_fired || kind == trigger_removed) return kTriggerRuns;
  if (kind == canonical_set || kind == canonical_removed) return kCanonRun;
  if (kind == blob_stored) return "oncelog:blobs:";
  return kind == once_kept ? "oncelog:taken:" : "";
}

// A life stands for a run, whose budgets the importer's run would draw on.
Result<void> CheckLives(const Transaction& transaction, json::Value lives) {
  for (const json::Value life : lives.Items()) {
    const auto first = RunsUnder(transaction.history().log(), Key(kShares, life.String()), 1);
    if (!first) return Fail(first);
    if (auto may = first->empty() ? Result<void>() : transaction.caller().NeedRun(first->front());
        !may)
      return may;
  }
  return {};
}

// An event must reach no further than the token could have made it reach by any other route.
Result<void> CheckReach(const Transaction& transaction, const fb::EventT& event) {
  const Caller& caller = transaction.caller();
  if (const std::string_view home = HomeOf(event.kind); !transaction.run().starts_with(home))
    return Fail(Code::kInvalid, "only the server's own runs have {}", event.type);
  if (caller.prefix.empty()) return {};
  if (!event.once.empty() &&
      !json::Value(event.decided)["within"].String().starts_with(caller.prefix)) {
    return Fail(Code::kForbidden,
                "its once was taken by a token that reaches further than '{}'; import the run with "
                "a token that has no prefix",
                caller.name);
  }
  if (!event.child.empty()) return caller.NeedRun(event.child);
  if (event.kind != fb::Kind::run_forked && event.kind != fb::Kind::run_spawned) return {};
  const json::Object data{json::Value(event.data)};
  Result<void> may =
      caller.NeedRun(data[event.kind == fb::Kind::run_forked ? "from" : "parent"].String());
  if (may) may = CheckLives(transaction, data["ancestors"]);
  return may ? CheckLives(transaction, data["payers"]) : may;
}

// Adding to a run that has a life of its own here is appending to it.
Result<void> CheckMayAppend(const Transaction& transaction, const Draft& draft) {
  const Caller& caller = transaction.caller();
  if (auto may = caller.NeedAnyOf(kWrite); !may) return may;
  using enum fb::Kind;
  const fb::Kind kind = draft.event.kind;
  const bool decides = kind == tool_approval || kind == tool_settled || kind == run_trusted ||
                       draft.event.sets_policy;
  return decides ? caller.NeedAnyOf(kApprove) : Result<void>();
}

// Whether the run has events that came from no export.
Result<bool> LivesHere(const Transaction& transaction) {
  if (transaction.state().version == 0) return false;
  const auto imported_to = transaction.history().Entry(Key(index::kImportedTo, transaction.run()));
  if (!imported_to) return Fail(imported_to);
  return ParseCount(imported_to->value_or("")) != transaction.state().version;
}

// A call that can still run must be no looser than the configuration makes a new one.
Result<void> CheckOpenCalls(const Transaction& transaction) {
  for (const Call& call : transaction.state().calls) {
    const projector::RepeatPolicy& policy = transaction.around().tools[call.tool].policy;
    const bool looser = call.repeat < policy.repeat ||
                        (policy.approval && !call.guards.needs_approval) ||
                        (call.repeat == fb::Repeat::keyed && policy.key_ttl_ms > 0 &&
                         (call.key_ttl_ms == 0 || call.key_ttl_ms > policy.key_ttl_ms));
    if (auto may = looser ? transaction.caller().NeedAnyOf(kApprove) : Result<void>(); !may)
      return Fail(fmt::format("the open call '{}' would pass its tool's configuration", call.id),
                  may);
  }
  return {};
}

// What the line states is trusted only once its hash has come out the same.
Result<void> ImportOne(Transaction& transaction, Draft& draft, const std::string& hash,
                       bool follows_ours) {
  const State& state = transaction.state();
  fb::EventT& event = draft.event;
  if (event.seq <= state.version) {
    const Result<Event> ours = transaction.history().Read(event.seq);
    if (!ours) return Fail(ours);
    if (Hex(ours->hash()) != hash) return OtherHistory(transaction, event.seq);
    using projector::MarksIn;
    if (event.kept.empty() || MarksIn(event.data) + MarksIn(event.meta) <=
                                  MarksIn(ours->data().text()) + MarksIn(ours->meta().text()))
      return {};
    return Fail(Code::kIdConflict,
                "event {} of run '{}' has been redacted since it came here; redact the same text "
                "here, or erase the run",
                event.seq, event.run);
  }
  const std::string place = fmt::format("event {} of run '{}'", event.seq, event.run);
  if (event.seq != state.version + 1) {
    return Fail(Code::kInvalid, "{}: event {} must come before it", place, state.version + 1);
  }
  if (Hex(log::ChainHash(state.hash, event, draft.payload_digest)) != hash) {
    if (!follows_ours) return OtherHistory(transaction, event.seq);
    return Fail(Code::kInvalid, "{} does not match its hash: the line was changed", place);
  }
  const auto taken = transaction.history().Find(event.id);
  if (!taken) return Fail(taken);
  if (taken->has_value() || event.at < state.at) {
    return Fail(Code::kInvalid, "{} repeats an id, or goes back in time", place);
  }
  if (auto may = CheckReach(transaction, event); !may) return Fail(place, may);
  const std::string key = event.key;
  const Result<Event> added = transaction.Admit(draft);
  if (!added) return Fail(place, added);
  if (event.key == key) return {};
  const std::string ours = std::exchange(event.key, key);
  return Fail(Code::kInvalid, "{} has the key {}, but its history gives {}", place, key, ours);
}

// One run's lines of an export.
struct ImportedRun {
  std::string run;
  std::vector<ExportedLine> lines;
};

// Also says which run the last line is of.
Result<std::vector<ImportedRun>> ParseImport(std::string_view lines, std::string& last_run) {
  std::vector<ImportedRun> runs;
  std::unordered_map<std::string, std::size_t> places;
  lines = WithoutByteOrderMark(lines);
  for (std::size_t number = 1; !lines.empty(); ++number) {
    const std::string_view line = lines.substr(0, lines.find('\n'));
    lines.remove_prefix(std::min(lines.size(), line.size() + 1));
    if (IsBlank(line)) continue;
    Result<ExportedLine> parsed = ParseExported(line);
    if (!parsed) return Fail(fmt::format("line {}", number), parsed);
    last_run = parsed->draft.event.run;
    const auto [place, is_new] = places.emplace(last_run, runs.size());
    if (is_new) runs.push_back({last_run, {}});
    runs[place->second].lines.push_back(std::move(*parsed));
  }
  if (runs.empty()) return Fail(Code::kInvalid, "the body must hold lines of an export");
  return runs;
}

// A redacted line's hash says nothing of its text.
Result<void> CheckVouched(const Transaction& transaction, const ImportedRun& imported) {
  Unvouched unvouched;
  const History& history = transaction.history();
  const Result<bool> continued = history.AwaitsImport(transaction.state());
  if (!continued) return Fail(continued);
  const auto add = [&](const Event& event) {
    unvouched.Add(event);
    return true;
  };
  if (auto read = *continued ? history.log().Read(imported.run, {}, add) : Result<void>(); !read)
    return read;
  for (const ExportedLine& line : imported.lines) unvouched.Add(line.draft.event);
  const Result<void> vouched = unvouched.Check(imported.run);
  return vouched ? vouched : Fail(Code::kInvalid, "{}", vouched.error().message);
}

// Adds the events that the run lacks, under the same rules as any others, and checks every hash.
// Returns how many it added. kIdConflict if the run is there with another history.
Result<std::size_t> Import(Transaction& transaction, ImportedRun& imported) {
  const Seq before = transaction.state().version;
  const Result<bool> lives_here = LivesHere(transaction);
  if (!lives_here) return Fail(lives_here);
  const bool held = *lives_here && transaction.state().lease;
  for (std::size_t i = 0; i < imported.lines.size(); ++i) {
    auto& [draft, hash, last_seq] = imported.lines[i];
    const bool follows_ours = i > 0 || before == 0;
    if (auto one = ImportOne(transaction, draft, hash, follows_ours); !one) return Fail(one);
    if (!*lives_here || draft.event.seq <= before) continue;
    if (auto may = CheckMayAppend(transaction, draft); !may)
      return Fail(fmt::format("run '{}' has events of its own here", imported.run), may);
    if (held) {
      return Fail(Code::kLeaseHeld,
                  "a worker holds run '{}' here; import the rest once it has let go", imported.run);
    }
  }
  const Seq version = transaction.state().version;
  if (version == before) return 0;
  if (auto strict = CheckOpenCalls(transaction); !strict) return Fail(strict);
  transaction.staged().Put(Key(index::kImportedTo, transaction.run()), std::to_string(version));
  return version - before;
}

}  // namespace

Async<std::string> PostImport(Exchange& exchange) {
  const bool more = exchange.query.Flag("more");  // The last line's run goes on in a later request.
  Result<std::vector<ImportedRun>> runs;
  std::string last_run;
  const std::function<void()> parse = [&] {
    runs = ParseImport(std::exchange(exchange.body, {}), last_run);
  };
  co_await exchange.engine.Offload(parse);
  if (!runs) co_return Fail(runs);
  for (const ImportedRun& imported : *runs) {
    if (auto may = exchange.caller.NeedRun(imported.run); !may) co_return Fail(may);
  }
  json::Writer out;
  out.BeginObject().BeginArray("runs");
  for (ImportedRun& imported : *runs) {
    const bool unfinished = more && imported.run == last_run;
    const Writing write = [&](Transaction& transaction, json::Writer& reply) -> Result<void> {
      if (auto vouched = unfinished ? Result<void>() : CheckVouched(transaction, imported);
          !vouched)
        return vouched;
      const Result<std::size_t> added = Import(transaction, imported);
      if (!added) return Fail(added);
      transaction.NoteImport(unfinished);
      // The run may have gone on where it came from, so this is a restore.
      const State& state = transaction.state();
      if (!unfinished && *added > 0 && !state.has_ended() &&
          (state.lease || !state.calls.empty())) {
        if (auto restored = AddRestored(transaction, "import", state.time); !restored)
          return restored;
      }
      reply.Field("run", imported.run)
          .Field("version", transaction.state().version)
          .Field("added", *added);
      return {};
    };
    exchange.run = imported.run;
    const Result<std::string> line = co_await Write(exchange, 0, Engine::kHeavy, write);
    if (!line) co_return Fail(line);
    out.Add(json::Value(*line));
  }
  co_return out.EndArray().EndObject().Finish();
}

}  // namespace oncelog::service
