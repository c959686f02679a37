#include "service/features/triggers/triggers.h"

#include "service/engine/exchange.h"
#include "service/features/triggers/firing.h"
#include "service/features/triggers/listeners.h"
#include "service/features/triggers/schedule.h"

namespace oncelog::service {
namespace {

constexpr char kFed = 'T';  // The runs that a trigger has more messages for.
constexpr std::size_t kNameBytesMax = 200;

struct Started {
  Millis at;
};

Result<std::string> TriggerRun(std::string_view name) {
  if (name.size() > kNameBytesMax)
    return Fail(Code::kInvalid, "a trigger's name may have at most {} bytes", kNameBytesMax);
  return fmt::format("{}{}", kTriggerRuns, name);
}

// kNoSuchTrigger if there is none, and kForbidden if its run is not the caller's.
Result<Event> SetEvent(const History& history, const State& state, const Caller& caller) {
  if (state.trigger->seq == 0)
    return Fail(Code::kNoSuchTrigger, "there is no trigger '{}'", TriggerName(history.run()));
  Result<Event> set = history.Read(state.trigger->seq);
  if (auto may = set ? caller.NeedRun(set->data()["trigger"]["run"].String()) : Result<void>();
      !may)
    return Fail(may);
  return set;
}

void ReadListening(Fields& fields) {
  const json::Value value = fields.Object("on");
  if (!value) return;
  Fields on(fields, value, "on");
  on.AllowOnly({"type", "labels"});
  const std::string type = on.Id("type", Fields::kRequired);
  if (!projector::IsType(type))
    on.Refuse("type",
              fmt::format("'{}' is the type of no event; one of your own begins with 'x.'", type));
  projector::ReadLabels(on);
}

Result<void> SetTrigger(Transaction& transaction, json::Value body) {
  Fields fields(body, "");
  fields.AllowOnly({"run", "content", "every_ms", "at", "cron", "tz", "on", "missed"});
  const std::string run = fields.Id("run", Fields::kRequired);
  if (IsServers(run)) fields.Refuse("run", "must not begin with 'oncelog:'");
  if (projector::ReadContent(fields, "content", Fields::kRequired).text().size() > kMiB)
    fields.Refuse("content", "may have at most 1 MiB");
  fields.Word("missed", Fields::kOptional, {"one", "all", "none"});
  const Schedule schedule(fields, transaction.now());
  ReadListening(fields);
  const auto kinds = {"every_ms", "at", "cron", "on"};
  if (std::ranges::count_if(kinds, [&](auto kind) { return bool(fields.Any(kind)); }) != 1) {
    fields.Refuse("the body", "must have just one of every_ms, at, cron and on");
  }
  if (!fields.status()) return fields.status();

  const Caller& caller = transaction.caller();
  const auto earlier = SetEvent(transaction.history(), transaction.state(), caller);
  if (!earlier && earlier.error().code != Code::kNoSuchTrigger) return Fail(earlier);
  if (auto may = caller.NeedRun(run); !may) return may;
  if (earlier && transaction.state().trigger->stopped.empty() &&
      transaction.state().alerts->empty() && json::Equal(earlier->data()["trigger"], body) &&
      earlier->data()["within"].is(caller.prefix))
    return {};
  return StatusOf(transaction.Add(
      fmt::format("oncelog:set:{}", transaction.state().version + 1), "trigger.set",
      json::ObjectOf("trigger", body, "within", caller.prefix, "next", schedule.First())));
}

Result<void> RemoveTrigger(Transaction& transaction) {
  const auto set = SetEvent(transaction.history(), transaction.state(), transaction.caller());
  if (!set) return set.error().code == Code::kNoSuchTrigger ? Result<void>() : Fail(set);
  return StatusOf(transaction.Add(
      fmt::format("oncelog:removed:{}", transaction.state().version + 1), "trigger.removed", "{}"));
}

Result<std::string> ShowTrigger(const History& history, const State& state, const Caller& caller,
                                Millis from) {
  const auto set = SetEvent(history, state, caller);
  if (!set) return Fail(set);
  Fields trigger(set->data()["trigger"], "the trigger");
  json::Writer out;
  out.BeginObject().Field("name", TriggerName(history.run()));
  for (const auto& [name, value] : trigger.all().members()) out.Optional(name.String(), value);
  if (!trigger.Any("missed")) out.Field("missed", "one");
  if (!state.trigger->stopped.empty()) out.Field("stopped", state.trigger->stopped);
  const Schedule schedule(trigger, set->time());
  out.BeginArray("next");
  Millis due = state.trigger->stopped.empty() ? schedule.After(from) : 0;
  for (int count = 0; count < 5 && due != 0; ++count, due = schedule.After(due))
    out.Add(FormatTime(due));
  return out.EndArray().EndObject().Finish();
}

Result<std::string> ListTriggers(Exchange& exchange, const std::string& cursor, std::size_t limit) {
  Engine& engine = exchange.engine;
  json::Writer out;
  out.BeginObject().BeginArray("triggers");
  const std::string table = Key(index::kRuns).append(kTriggerRuns);
  std::string next;
  Result<void> status;
  const auto scanned =
      engine.log().Scan(table, table + cursor, [&](std::string_view key, std::string_view) {
        const History history = engine.HistoryOf(std::string(index::RunOf(key, Key(index::kRuns))));
        const Result<History::Loaded> loaded = history.Load();
        // One that has fired its only time is kept, so that setting it again sends nothing.
        if (const fb::TriggerT* trigger = loaded ? &*loaded->state.trigger : nullptr;
            trigger != nullptr && trigger->next == 0 && !trigger->listens &&
            trigger->stopped.empty())
          return true;
        const Result<std::string> view =
            loaded ? ShowTrigger(history, loaded->state, exchange.caller, engine.clock().Now())
                   : Fail(loaded);
        if (view && (limit == 0 || out.size() > kPageBytesMax)) {
          next = TriggerName(history.run());
          return false;
        }
        if (view) {
          out.Add(json::Value(*view));
          --limit;
        } else if (!IsRefusal(view.error().code)) {
          status = Fail(view);
        }
        return status.has_value();
      });
  if (!scanned) return Fail(scanned);
  if (!status) return Fail(status);
  return FinishPage(out, next);
}

Async<std::string> GetTriggers(Exchange& exchange) {
  return Answer(exchange, Engine::kRequests,
                std::bind_front(ListTriggers, std::ref(exchange), exchange.query.Cursor(),
                                exchange.query.Limit(kPageItemsMax)));
}

Async<std::string> GetTrigger(Exchange& exchange) {
  const Millis from = exchange.query.Time("from").value_or(exchange.engine.clock().Now());
  return Answer(exchange, Engine::kRequests, [&exchange, from] {
    const Result<std::string> run = TriggerRun(exchange.name);
    const History history = exchange.engine.HistoryOf(run.value_or(""));
    const Result<History::Loaded> loaded = run ? history.Load() : Fail(run);
    return loaded ? ShowTrigger(history, loaded->state, exchange.caller, from) : Fail(loaded);
  });
}

template <bool remove>
Async<std::string> ChangeTrigger(Exchange& exchange) {
  const Result<std::string> run = TriggerRun(exchange.name);
  if (!run) co_return run;
  Result<std::string> body;
  if (!remove) body = co_await Parse(exchange, KeepText);
  if (!body) co_return body;
  Result<std::string> reply = json::ObjectOf("name", exchange.name, "removed", true);
  const Runs::Operation change = [&](Transaction& transaction) -> Result<void> {
    transaction.ActFor(exchange.caller);
    if (remove) return RemoveTrigger(transaction);
    if (auto set = SetTrigger(transaction, json::Value(*body)); !set) return set;
    reply =
        ShowTrigger(transaction.history(), transaction.state(), exchange.caller, transaction.now());
    return StatusOf(reply);
  };
  const Result<void> done =
      co_await exchange.engine.Transact(*run, Engine::kHeavy, change, Runs::kSeeErased);
  co_return done ? reply : Fail(done);
}

void StartTriggers(Engine& engine) {
  engine.parts().Make<Started>(Started{engine.clock().Now()});
  StartListening(engine);
}

bool IsTrigger(const State& state) { return state.trigger->listens || state.trigger->next != 0; }

index::Entries TriggerEntries(std::string_view run, const State& state) {
  const fb::TriggerT& trigger = *state.trigger;
  index::Entries entries;
  if (trigger.listens && IsServers(run))
    entries[Key(kListeners, run)] = fmt::format("{} {}", state.life(), trigger.seq);
  if (trigger.next != 0 || (trigger.listens && trigger.stopped.empty()))
    entries[Key(kFed, trigger.run, run)];
  return entries;
}

// A trigger's event in any other run came with a forged import.
Millis NextFiring(std::string_view run, const State& state) {
  return IsServers(run) ? state.trigger->next : 0;
}

Result<void> FireWhatIsDue(Transaction& transaction) {
  if (!IsServers(transaction.run())) return {};
  return FireIfDue(transaction, transaction.around().parts.Get<Started>().at);
}

Result<bool> IsFed(Transaction& transaction) {
  if (transaction.state().has_ended()) return false;
  return HasEntry(transaction.history().log(), Key(kFed, transaction.run()));
}

}  // namespace

const Feature& TriggersFeature() {
  static const Feature kFeature{
      .routes =
          {
              {"GET", "/v1/triggers", {kRead}, GetTriggers, {"cursor", "limit"}},
              {"GET", "/v1/triggers/{name}", {kRead}, GetTrigger, {"from"}},
              {"PUT", "/v1/triggers/{name}", {kWrite}, ChangeTrigger<false>},
              {"DELETE", "/v1/triggers/{name}", {kWrite}, ChangeTrigger<true>},
          },
      .tables = {{kListeners}, {kListenedTo}, {kFed, Table::kScrub}},
      .start = StartTriggers,
      .after = Reschedule,
      .changes = index::Changes<TriggerEntries, IsTrigger>,
      .due_at = NextFiring,
      .do_due = FireWhatIsDue,
      .spares = IsFed,
  };
  return kFeature;
}

}  // namespace oncelog::service
