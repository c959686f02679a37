#include "service/triggers.h"

#include "base/json_writer.h"
#include "service/pages.h"
#include "service/schedule.h"

namespace oncelog::service {
namespace {

constexpr std::size_t kNameBytesMax = 200;
// A due time that is older counts as missed: the machine slept, or its clock jumped.
constexpr Millis kLateMsMax = 60'000;

std::string_view NameOf(std::string_view run) {
  return run.substr(std::min(run.size(), kTriggerRuns.size()));
}

Result<Event> SetEvent(const History& history, const projector::State& state,
                       const Caller& caller) {
  if (state.trigger->seq == 0)
    return Fail(Code::kNoSuchTrigger, "there is no trigger '{}'", NameOf(history.run()));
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

// Appends the firing, unless it is there. False if its run takes no more messages.
Result<bool> Fire(Transaction& transaction, const Event& set, std::string_view cause,
                  const std::string& details) {
  const json::Object trigger(set.data()["trigger"]);
  const Result<Transaction*> target = transaction.Also(trigger["run"].String());
  if (!target) return Fail(target);
  if ((*target)->state().erased || (*target)->state().has_ended()) return false;
  const std::string id = fmt::format(
      "{}{}", kTriggerRuns, ShortHex(Hasher().Text(transaction.run()).Text(details).Finish()));
  const auto there = (*target)->history().Find(id);
  if (!there) return Fail(there);
  if (there->has_value()) return true;
  const std::string author = fmt::format("trigger:{}", NameOf(transaction.run()));
  const Result<Event> added = (*target)->Add(
      id, "user.message",
      json::ObjectOf("content", trigger["content"], "author", author, cause, json::Value(details)));
  if (!added) return Fail(added);
  return true;
}

}  // namespace

Result<std::string> TriggerRun(std::string_view name) {
  if (name.size() > kNameBytesMax)
    return Fail(Code::kInvalid, "a trigger's name may have at most {} bytes", kNameBytesMax);
  return fmt::format("{}{}", kTriggerRuns, name);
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
      json::Equal(earlier->data()["trigger"], body) && earlier->data()["within"].is(caller.prefix))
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

Result<void> FireIfDue(Transaction& transaction, Millis started_at) {
  Millis next = transaction.state().trigger->next;
  const Millis now = transaction.now();
  if (next == 0 || next > now) return {};
  const auto set = SetEvent(transaction.history(), transaction.state(), transaction.caller());
  if (!set) return Fail(set);
  Fields trigger(set->data()["trigger"], "the trigger");
  const Schedule schedule(trigger, (*set)->at());
  if (!trigger.status()) return trigger.status();

  const Millis missed_before = std::max(started_at, now - kLateMsMax);
  if (next < missed_before && trigger.Any("missed").is("none"))
    next = schedule.After(missed_before - 1);
  const bool merge = next < missed_before && !trigger.Any("missed").is("all");
  const std::size_t count_max =
      std::clamp<std::size_t>(kMiB / set->bytes().size(), 1, kBatchEventsMax);
  for (std::size_t count = 0; next != 0 && next <= now && count < count_max; ++count) {
    const Result<bool> fired = Fire(transaction, *set, "due", json::Quoted(FormatTime(next)));
    if (!fired) return Fail(fired);
    if (!*fired)
      return transaction.AddOwn("fired", "trigger.fired",
                                json::ObjectOf("stopped", "its run has ended or was erased"));
    next = schedule.After(merge ? now : next);
  }
  return transaction.AddOwn("fired", "trigger.fired", json::ObjectOf("next", next));
}

Result<void> FireFor(Transaction& transaction, Seq set, const Event& matched) {
  if (transaction.state().trigger->seq != set) return {};
  const Result<Event> event = transaction.history().Read(set);
  if (!event) return Fail(event);
  return StatusOf(Fire(transaction, *event, "event",
                       json::ObjectOf("run", matched.run(), "seq", matched->seq(), "id",
                                      matched.id(), "hash", Hex(matched.hash()))));
}

Result<std::string> ShowTrigger(const History& history, const projector::State& state,
                                const Caller& caller, Millis from) {
  const auto set = SetEvent(history, state, caller);
  if (!set) return Fail(set);
  Fields trigger(set->data()["trigger"], "the trigger");
  json::Writer out;
  out.BeginObject().Field("name", NameOf(history.run()));
  for (const auto& [name, value] : trigger.all().members()) out.Optional(name.String(), value);
  if (!trigger.Any("missed")) out.Field("missed", "one");
  if (!state.trigger->stopped.empty()) out.Field("stopped", state.trigger->stopped);
  const Schedule schedule(trigger, (*set)->at());
  out.BeginArray("next");
  Millis due = state.trigger->stopped.empty() ? schedule.After(from) : 0;
  for (int count = 0; count < 5 && due != 0; ++count, due = schedule.After(due))
    out.Add(FormatTime(due));
  return out.EndArray().EndObject().Finish();
}

Result<std::string> ListTriggers(const log::Log& log, const Caller& caller, Millis now,
                                 const std::string& cursor, std::size_t limit) {
  json::Writer out;
  out.BeginObject().BeginArray("triggers");
  const std::string table = Key(index::kRuns).append(kTriggerRuns);
  std::string next;
  Result<void> status;
  const auto scanned = log.Scan(table, table + cursor, [&](std::string_view key, std::string_view) {
    const History history(log, std::string(index::RunOf(key, Key(index::kRuns))));
    if (limit == 0 || out.size() > kPageBytesMax) {
      next = NameOf(history.run());
      return false;
    }
    const Result<History::Loaded> loaded = history.Load();
    const Result<std::string> view =
        loaded ? ShowTrigger(history, loaded->state, caller, now) : Fail(loaded);
    if (view) {
      out.Add(json::Value(*view));
      --limit;
    } else if (HttpStatus(view.error().code) >= 500) {
      status = Fail(view);
    }
    return status.has_value();
  });
  if (!scanned) return Fail(scanned);
  if (!status) return Fail(status);
  return FinishPage(out, next);
}

}  // namespace oncelog::service
