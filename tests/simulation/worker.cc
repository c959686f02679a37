#include "tests/simulation/worker.h"

#include <algorithm>

#include "base/json_writer.h"

namespace oncelog::test {

using json::ObjectOf;
using json::Value;

bool Bank::Pay(Value call) {
  const std::string key = call["key"].String();
  if (keeps_seals_ && call["attempt"].Integer() <= sealed_through_[key]) return false;
  const std::string_view payment = call["input"].text();
  Require(payments_.emplace(payment).second, "the payment {} was made twice", payment);
  paid_keys_.insert(key);
  return true;
}

void Bank::Delay(Value call) { late_[call["key"].String()] = call.text(); }

std::string Bank::Probe(Value call) {
  const std::string key = call["key"].String();
  sealed_through_[key] = std::max(sealed_through_[key], call["attempt"].Integer().value_or(0));
  const bool paid = paid_keys_.contains(key);
  if (const auto late = late_.extract(key)) Pay(Value(late.mapped()));
  return ObjectOf("call", call["call"], "attempt", call["attempt"], "answer",
                  paid ? "done" : "absent", "sealed", !paid);
}

std::string Payment(const std::string& run, Step step) {
  return ObjectOf("payer", run, "invoice", step);
}

Worker::Worker(std::string run, std::string name, Dice dice, Bank& bank, Ledger& ledger)
    : run_(std::move(run)), name_(std::move(name)), dice_(dice), bank_(bank), ledger_(ledger) {}

std::optional<Request> Worker::Next() {
  if (!pending_) pending_ = Decide();
  if (!pending_) return std::nullopt;
  return pending_->request;
}

void Worker::Die() {
  pending_.reset();
  epoch_ = 0;
  view_.clear();
  permission_.clear();
}

bool Worker::finished() const {
  return goal_ == Goal::kLeave ? !pending_ && permission_.empty() : ended_;
}

std::optional<Worker::Pending> Worker::Decide() {
  if (!permission_.empty()) {
    if (dice_.OneIn(2)) return std::nullopt;
    return UsePermission();
  }
  if (finished()) return std::nullopt;
  if (goal_ == Goal::kPay && dice_.OneIn(12)) return Notes();
  if (epoch_ == 0) {
    if (goal_ == Goal::kPay && !dice_.OneIn(10)) return std::nullopt;
    return Post(Kind::kResume, "resume",
                ObjectOf("worker", name_, "id", NewId(), "take_over", true));
  }
  if (view_.empty()) return Pending{Kind::kView, {"GET", "/v1/runs/" + run_}};
  return Act(Value(std::exchange(view_, {})));
}

Worker::Pending Worker::Act(Value view) {
  std::vector<std::string> answers;
  const std::vector<Value> calls = view["calls"].Items();
  for (const Value call : calls) {
    if (call["may_call"].is_true()) {
      if (dice_.OneIn(2)) return Ask(call["call"].String(), std::string(call["input"].text()));
      return Append({EventJson("tool.call", ObjectOf("call", call["call"]), NewId())}, epoch_);
    }
    if (call["next"].is("wait_retry")) continue;
    Require(call["state"].is("maybe_done"), "nobody was permitted to run {}", call.text());
    answers.push_back(bank_.Probe(call));
  }
  if (!answers.empty()) {
    return Post(Kind::kRecover, "recover",
                fmt::format(R"({{"answers":[{}]}})", fmt::join(answers, ",")));
  }
  if (!calls.empty()) return {Kind::kView, {"GET", "/v1/runs/" + run_}};
  if (goal_ == Goal::kEnd) {
    return Append({EventJson("run.ended", R"({"outcome":"completed"})", NewId())}, epoch_);
  }
  const Step step = view["cursor"]["step"].Integer().value_or(0) + 1;
  return dice_.OneIn(2) ? Ask(NewId(), Payment(run_, step)) : Turn(step);
}

Worker::Pending Worker::UsePermission() {
  const std::string permission = std::exchange(permission_, {});
  const Value call(permission);
  std::string_view outcome = "unknown";
  if (dice_.OneIn(8)) {
    bank_.Delay(call);
  } else {
    const bool paid = bank_.Pay(call);
    if (!dice_.OneIn(8)) outcome = paid ? "done" : "not_done";
  }
  const std::string result =
      ObjectOf("call", call["call"], "attempt", call["attempt"], "outcome", outcome, "retry",
               Value(dice_.OneIn(2) ? R"({"max_ms":1000,"for_ms":86400000})" : "null"));
  return Append({EventJson("tool.result", result, NewId())}, epoch_);
}

Worker::Pending Worker::Turn(Step step) {
  std::vector<std::string> events = {EventJson("user.message", R"({"content":"Pay."})", NewId()),
                                     EventJson("model.request", "{}", NewId())};
  for (const Step end = step + 1 + dice_.Below(3); step < end; ++step) {
    const std::string intent = ObjectOf("tool", "pay", "input", Value(Payment(run_, step)));
    events.push_back(EventJson("tool.intent", intent, NewId()));
  }
  events.push_back(EventJson("model.done", R"({"stop":"tools","usage":{"output":3}})", NewId()));
  return Append(events, epoch_);
}

Worker::Pending Worker::Notes() {
  std::vector<std::string> events(2 + dice_.Below(3));
  for (std::string& event : events) {
    // Now and then more than one of the WAL's blocks, which have 32 KiB.
    const std::string text(dice_.Below(dice_.OneIn(16) ? 70'000 : 200), 'n');
    event = EventJson("x.note", ObjectOf("text", text), NewId());
  }
  return Append(events, 0);
}

Worker::Pending Worker::Ask(const std::string& call, const std::string& input) {
  return Post(Kind::kAsk, "calls",
              ObjectOf("epoch", epoch_, "id", call, "attempt_id", NewId(), "probe", true, "tool",
                       "pay", "input", Value(input)));
}

Worker::Pending Worker::Append(const std::vector<std::string>& events, Epoch epoch) {
  std::vector<std::string> ids;
  ids.reserve(events.size());
  for (const std::string& event : events) ids.push_back(Value(event)["id"].String());
  ledger_.Sent(run_, std::move(ids));
  return Post(Kind::kAppend, "events", BatchJson(events, epoch));
}

Worker::Pending Worker::Post(Kind kind, std::string_view route, std::string body) const {
  return {kind, {"POST", fmt::format("/v1/runs/{}/{}", run_, route), std::move(body)}};
}

void Worker::Take(const Answer& answer) {
  // The ledger hears of a reply even if the worker does not.
  const bool lost = dice_.OneIn(10);
  const Pending pending = *pending_;
  const Value sent(pending.request.body);
  const bool fenced = answer.status == 409 && answer.code() == "fenced";
  // Since the view, an earlier worker's result may have set a retry. Nothing else excuses this.
  if (answer.status == 409 && answer.code() == "not_callable" &&
      answer["call"]["next"].is("wait_retry")) {
    const std::string late =
        fmt::format("/v1/runs/{}/events?type=tool.result&after={}", run_, viewed_version_);
    pending_ = {Kind::kLateResults, {"GET", late}};
    return;
  }
  Require(answer.status == 200 || fenced, "{} {:.300} got {}", pending.request.target, sent.text(),
          answer.body);
  if (fenced) return Die();

  std::string permission;
  if (pending.kind == Kind::kResume) {
    ledger_.Acknowledged(run_, sent["id"].String());
    epoch_ = answer["epoch"].Integer().value_or(0);
  } else if (pending.kind == Kind::kView) {
    ledger_.SawView(pending.request.target, answer);
    if (answer["lease"]["epoch"].Integer() != static_cast<std::int64_t>(epoch_)) return Die();
    view_ = answer.body;
    viewed_version_ = answer["version"].Integer().value_or(0);
  } else if (pending.kind == Kind::kLateResults) {
    Require(answer["events"].text() != "[]", "{} was refused a call that it had seen free", name_);
  } else if (pending.kind == Kind::kAsk) {
    ledger_.Acknowledged(run_, sent["id"].String());
    if (answer["execute"].is_true()) {
      ledger_.Acknowledged(run_, sent["attempt_id"].String());
      permission = answer.body;
    }
  } else if (pending.kind == Kind::kAppend) {
    TakeAppended(sent, answer);
    const Value type = sent["events"].Items().front()["type"];
    if (type.is("tool.call")) {
      const Value call = answer["calls"].Items().at(0);
      if (call["state"].is("running")) permission = call.text();
    }
    ended_ |= type.is("run.ended");
  }
  if (lost) return;
  pending_.reset();
  permission_ = permission;
}

void Worker::TakeAppended(Value sent, const Answer& answer) {
  const std::vector<Value> events = sent["events"].Items();
  const std::vector<Value> receipts = answer["events"].Items();
  for (std::size_t i = 0; i < events.size(); ++i) {
    ledger_.Acknowledged(run_, events[i]["id"].String(),
                         receipts.at(i)["seq"].Integer().value_or(0),
                         std::string(events[i]["data"].text()));
  }
}

}  // namespace oncelog::test
