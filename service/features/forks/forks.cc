#include "service/features/forks/forks.h"

#include "projector/features/forks.h"
#include "service/features/budgets/budgets.h"
#include "service/runs/views.h"

namespace oncelog::service {
namespace {

constexpr char kForks = 'f';  // By the origin's life.

struct ForkRequest {
  std::string run;
  std::optional<Seq> at;
  std::string labels;
  bool own_budget = false;
};

Result<ForkRequest> ParseFork(json::Value body) {
  Fields fields(body, "");
  fields.AllowOnly({"run", "at", "labels", "own_budget"});
  ForkRequest request{fields.Id("run", Fields::kRequired),
                      fields.Integer("at", Fields::kOptional, 1),
                      std::string(fields.Object("labels").text()), fields.Flag("own_budget")};
  if (IsServers(request.run)) fields.Refuse("run", "must not begin with 'oncelog:'");
  if (!fields.status()) return Fail(fields.status());
  return request;
}

Result<void> Fork(Transaction& origin, const ForkRequest& request) {
  const State& state = origin.state();
  if (auto may = origin.caller().NeedRun(request.run); !may) return may;
  if (auto may = request.own_budget ? origin.caller().NeedAnyOf(kApprove) : Result<void>(); !may)
    return Fail("own_budget", may);
  if (state.version == 0) return NoSuchRun(origin.run());
  const Seq at = request.at.value_or(state.version);
  if (at > state.version)
    return Fail(Code::kBadRange, "at must be a seq of the run: from 1 to {}", state.version);
  if (state.origin->depth == kForkDepthMax)
    return Fail(Code::kInvalid, "forks of forks go at most {} deep", kForkDepthMax);
  const Result<Transaction*> fork = origin.Also(request.run);
  if (!fork) return Fail(fork);
  const State& there = (*fork)->state();
  if (there.erased) return projector::Erased(request.run);
  if (there.version > 0) {
    if (there.origin->life == state.life() &&
        there.origin->at == request.at.value_or(there.origin->at))
      return {};
    return Fail(Code::kIdConflict, "there is already a run '{}'; give the fork a new id",
                request.run);
  }

  const Result<State> then = at == state.version ? state : origin.history().StateAt(at);
  if (!then) return Fail(then);
  json::Writer data;
  data.BeginObject()
      .Field("from", origin.run())
      .Field("at", at)
      .Field("life", state.life())
      .Field("depth", state.origin->depth + 1);
  if (!request.own_budget) WritePayers(data, state, /*for_fork=*/true);
  data.Field("has_messages", LastShown(*then) != nullptr || then->origin->shown);
  data.Field("awaits_model", AwaitsModel(AsInherited(*then)))
      .Field("has_facts", !then->facts.empty() || then->origin->has_facts);
  if (then->started != 0) {
    const Result<Event> started = origin.history().Read(then->started);
    if (!started) return Fail(started);
    data.Optional("input", started->data()["input"]);
  }
  if (auto written = WriteHandedDown(data.Optional("labels", json::Value(request.labels)),
                                     origin.history(), *then);
      !written)
    return written;
  (*fork)->ActFor(origin.caller());
  return StatusOf((*fork)->Add("oncelog:forked", "run.forked", data.EndObject().Finish()));
}

Result<void> InheritMessages(const History& history, const State& state,
                             projector::Transcript& transcript) {
  if (!state.origin->shown) return {};
  const History other = history.Of(state.origin->run);
  auto loaded = other.LoadLife(state.origin->life, state.origin->at);
  if (!loaded) return Fail(loaded);
  std::shared_ptr<projector::Transcript> inherited;
  if (std::optional<State>& then = *loaded) {
    inherited = std::make_shared<projector::Transcript>();
    if (auto built = other.BuildTranscript(AsInherited(std::move(*then)), *inherited); !built)
      return built;
  }
  Inherit(state, std::move(inherited), transcript);
  return {};
}

// kBadRange for a compaction through an inherited message that is not shown.
Result<void> CheckThrough(Transaction& transaction, Draft& draft) {
  const auto through = projector::Place(draft.event.through);
  if (through >= 0) return {};
  projector::Transcript transcript;
  if (auto built = transaction.history().BuildTranscript(transaction.state(), transcript); !built)
    return built;
  const auto named = [&](const projector::Message& message) {
    return message.seq == through && message.role != projector::Role::kTool;
  };
  if (std::ranges::any_of(transcript.messages, named)) return {};
  return Fail(Code::kBadRange,
              "data.through is {}, which is the seq of no user or assistant message now shown",
              through);
}

bool IsFork(const State& state) { return !state.origin->run.empty(); }

index::Entries ForkEntries(std::string_view run, const State& state) {
  if (!IsFork(state)) return {};
  return {{Key(kForks, state.origin->life, run), ""}};
}

Async<std::string> PostFork(Exchange& exchange) {
  const auto request = co_await Parse(exchange, ParseFork);
  if (!request) co_return Fail(request);
  const Writing write = [&](Transaction& transaction, json::Writer&) {
    return Fork(transaction, *request);
  };
  const Result<std::string> forked = co_await Write(exchange, 0, Engine::kHeavy, write);
  if (!forked) co_return forked;
  exchange.run = request->run;
  co_return co_await GetRun(exchange);
}

}  // namespace

Result<std::vector<std::string>> ForksOf(const log::Reader& log, const State& state) {
  return RunsUnder(log, Key(kForks, state.life()));
}

Result<bool> HasFork(Transaction& origin) {
  // One that is being made is not yet in the index, but its batch is among the origin's.
  if (origin.history().unsettled()) return true;
  return HasEntry(origin.history().log(), Key(kForks, origin.state().life()));
}

Result<void> ForEachOrigin(const History& history, const State& state,
                           const std::function<Result<void>(const Origin&)>& visit) {
  const fb::OriginT& from = *state.origin;
  if (from.run.empty()) return {};
  const History other = history.Of(from.run);
  auto then = other.LoadLife(from.life, from.at);
  // The fork sees nothing of an open turn, and so nothing of what its calls have done.
  if (const projector::Turn turn = then.value_or(std::nullopt).value_or(State()).turn;
      turn.open()) {
    const Result<State> before = other.StateAt(turn.seq - 1);
    if (!before) return Fail(before);
    then = *before;
  }
  auto now = then ? other.LoadLife(from.life) : Fail(then);
  if (!now) return Fail(now);
  if (!then->has_value() || !now->has_value()) return {};
  const Origin origin{other, std::move(*then).value_or(State()), std::move(*now).value_or(State())};
  if (auto visited = visit(origin); !visited) return visited;
  return ForEachOrigin(other, origin.now, visit);
}

const Feature& ForksFeature() {
  static const Feature kFeature{
      .routes = {{"POST", "/v1/runs/{run}/fork", {kWrite}, PostFork}},
      .tables = {{kForks}},
      .before = CheckThrough,
      .changes = index::Changes<ForkEntries, IsFork>,
      .transcript = InheritMessages,
      .spares = HasFork,
  };
  return kFeature;
}

}  // namespace oncelog::service
