#include "service/runs/findings.h"

#include "base/json_writer.h"

namespace oncelog::service {
namespace {

using recovery::Decision;
using recovery::Finding;

// A tool.probe or a tool.settled.
Result<Event> AddWord(Transaction& transaction, bool settling, const Finding& finding,
                      const Decision& decision) {
  json::Writer data;
  data.BeginObject().Field("call", finding.call).Field("attempt", finding.attempt);
  if (settling) {
    data.Field("outcome", EnumNameOutcome(decision.settle));
  } else {
    data.Field("answer", EnumNameAnswer(decision.answer));
    if (finding.sealed) data.Field("sealed", true);
    if (finding.worker_probe) data.Field("worker_probe", true);
    if (decision.quiet_at != 0) data.Field("quiet_at", decision.quiet_at);
  }
  if (!settling || decision.settle != fb::Outcome::not_done) {
    data.Optional("content", json::Value(finding.content))
        .Optional("value", json::Value(finding.value));
  }
  // One reason for each finding: on the settlement if there is one.
  if (!decision.reason.empty() && settling == (decision.settle != fb::Outcome::none)) {
    data.Field("reason", decision.reason);
  }
  const std::string_view word = settling ? "settled" : "probe";
  return transaction.Add(fmt::format("oncelog:{}:{}", word, transaction.state().version + 1),
                         fmt::format("tool.{}", word), data.EndObject().Finish());
}

// Nothing if that call is gone: its run was erased, and another has its id.
Result<std::optional<projector::Call>> CallAskedAbout(const Transaction& transaction,
                                                      const Finding& finding) {
  const History& history = transaction.history();
  const auto erased = history.ErasedEpoch();
  if (!erased) return Fail(erased);
  if (erased->has_value() && finding.key.empty()) {
    return Fail(Code::kInvalid,
                "an erased run had this id, so an answer must name the key that it is about");
  }
  Result<projector::Call> call = history.NeedCall(transaction.state(), finding.call);
  if (!call && (!erased->has_value() || call.error().code != Code::kNoSuchCall)) return Fail(call);
  if (!call || (!finding.key.empty() && finding.key != call->key)) return std::nullopt;
  return std::move(*call);
}

}  // namespace

Result<std::vector<recovery::Question>> Questions(const History& history,
                                                  const projector::State& state,
                                                  const recovery::LiveTools& tools,
                                                  const Wanted& wanted) {
  std::vector<recovery::Question> questions;
  for (const projector::Call& call : state.calls) {
    if (!recovery::Probeable(call) || !tools[call.tool].has_probe()) continue;
    if (!wanted(call)) continue;
    const Result<Event> intent = history.Read(call.input());
    if (!intent) return Fail(intent);
    questions.push_back(
        {call.step, call.tool, call.id, call.key, call.attempt(),
         json::ObjectOf("run", history.run(), "call", call.id, "tool", call.tool, "input",
                        intent->data()["input"], "key", call.key, "attempt", call.attempt())});
  }
  return questions;
}

Result<RecoverRequest> ParseRecover(json::Value body) {
  Fields fields(body, "");
  fields.AllowOnly({"answers", "calls"});
  RecoverRequest request;
  if (const json::Value calls = fields.Array("calls")) {
    std::set<std::string>& only = request.only.emplace();
    for (const json::Value call : calls.Items()) {
      if (!call.is_string()) fields.Refuse("calls", "must hold the ids of calls");
      only.insert(call.String());
    }
  }
  std::vector<Finding>& findings = request.answers;
  fields.Array("answers").ForEach([&](json::Value, json::Value item) {
    if (findings.size() == kOpenCallsMax) {
      fields.Refuse("answers", fmt::format("may hold at most {} answers", kOpenCallsMax));
    }
    Fields answer(fields, item, fmt::format("answers[{}]", findings.size()));
    Finding& finding = findings.emplace_back();
    finding.call = answer.Id("call", Fields::kRequired);
    finding.key = answer.Id("key");
    finding.attempt = answer.Integer("attempt", Fields::kRequired, 1).value_or(0);
    recovery::ReadAnswer(answer, finding);
    finding.quiet_after_ms = answer.Duration("quiet_after_ms", 0);
    finding.looked_after = answer.Time("looked_after").value_or(0);
    finding.worker_probe = answer.Flag("probe");
    if (const std::string reason = answer.String("reason").String(); !reason.empty())
      finding.error = Truncated(reason, kErrorBytesMax);
    return fields.status().has_value();
  });
  if (!fields.status()) return Fail(fields.status());
  return request;
}

Result<std::set<Step>> RecordFindings(Transaction& transaction, std::span<const Finding> findings) {
  std::set<Step> settled;
  for (const Finding& finding : findings) {
    const auto found = CallAskedAbout(transaction, finding);
    if (!found) return Fail(found);
    const std::optional<projector::Call>& call = *found;
    if (!call) continue;
    const Decision decision = recovery::Decide(*call, transaction.around().tools[call->tool],
                                               finding, transaction.latest());
    if (!decision.record) continue;
    if (auto probe = AddWord(transaction, false, finding, decision); !probe) return Fail(probe);
    if (decision.settle == fb::Outcome::none) continue;
    if (auto word = AddWord(transaction, true, finding, decision); !word) return Fail(word);
    settled.insert(call->step);
  }
  return settled;
}

}  // namespace oncelog::service
