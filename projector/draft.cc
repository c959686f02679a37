#include "projector/draft.h"

#include <array>
#include <set>

#include "base/bytes.h"
#include "base/text.h"
#include "projector/features/approvals.h"
#include "projector/features/budgets.h"
#include "projector/features/cancels.h"
#include "projector/features/children.h"
#include "projector/features/deploys.h"
#include "projector/features/facts.h"
#include "projector/features/forks.h"
#include "projector/features/repeats.h"
#include "projector/features/rewinds.h"
#include "projector/features/streams.h"
#include "projector/features/tasks.h"
#include "projector/features/triggers.h"
#include "projector/features/waits.h"
#include "projector/redaction.h"
#include "projector/times.h"

namespace oncelog::projector {
namespace {

using fb::Kind;
using fb::Outcome;
constexpr auto kOptional = Fields::kOptional;
constexpr auto kRequired = Fields::kRequired;

// Far above any real turn, and low enough that no run's sums overflow.
constexpr std::int64_t kTokensMax = std::int64_t{1} << 32;
constexpr double kCostUsdMax = 1e9;

// Visits the objects of a list, each as fields of its own, up to the first fault.
template <class Visit>
void ForEachObject(Fields& parent, std::string_view name, json::Value list, Visit visit) {
  std::size_t index = 0;
  list.ForEach([&](json::Value, json::Value item) {
    Fields fields(parent, item, fmt::format("{}[{}]", name, index++));
    visit(fields);
    return parent.status().has_value();
  });
}

void ReadNative(Fields& fields) {
  if (const json::Value native = fields.Object("native")) {
    Fields(fields, native, "native").String("format", kRequired);
  }
}

void ReadBlock(Fields& block) {
  const auto type = block.Word("type", kRequired, {"text", "media", "opaque"});
  if (type == 0) {
    block.String("text", kRequired);
    ReadNative(block);
  } else if (type == 1) {
    block.String("media_type", kRequired);
    block.String("data", kRequired);
  } else {
    block.String("format", kRequired);
    block.Any("block", kRequired);
  }
}

RepeatPolicy ReadRepeat(Fields& fields) {
  using enum fb::Repeat;
  return {fields.Any("repeat")
              ? ReadWord(fields, "repeat", kOptional, fb::EnumNameRepeat, {safe, keyed, unsafe})
              : none,
          fields.Integer("key_ttl_ms", kOptional, 1).value_or(0), fields.Flag("approval"),
          fields.Duration("approval_ttl_ms").value_or(0)};
}

void ReadAgent(Fields& agent, fb::EventT& event) {
  agent.String("model");
  agent.Object("settings");
  const json::Value system = ReadContent(agent, "system", kOptional);
  // Neither the order of tools nor that of keys matters to signed thinking.
  std::set<std::string> tools;
  ForEachObject(agent, "tools", agent.Array("tools"), [&](Fields& tool) {
    auto policy = std::make_unique<fb::ToolPolicyT>();
    policy->tool = tool.Id("name", kRequired);
    const json::Value native = tool.Any("native");
    if (native["format"]) Fields(tool, native, "native").Object("definition", kRequired);
    tools.insert(policy->tool + '\0' + tool.String("description").String() + '\0' +
                 json::Canonical(tool.Object("input_schema")) +
                 (native["format"] ? json::Canonical(native) : ""));
    const RepeatPolicy stated = ReadRepeat(tool);
    policy->repeat = stated.repeat;
    policy->key_ttl_ms = stated.key_ttl_ms;
    policy->approval = stated.approval;
    policy->approval_ttl_ms = stated.approval_ttl_ms;
    if (stated != RepeatPolicy() && agent.status()) event.policies.push_back(std::move(policy));
  });
  if (!system && tools.empty()) return;
  Hasher hasher;
  hasher.Text(json::Canonical(system));
  for (const std::string& tool : tools) hasher.Text(tool);
  event.prompt_digest = LastNumber(AsText(hasher.Finish()));
}

void ReadEnded(Fields& data, Draft& draft) {
  draft.event.outcome = ReadWord(data, "outcome", kRequired, fb::EnumNameOutcome,
                                 {Outcome::completed, Outcome::failed, Outcome::cancelled});
  ReadContent(data, "content", kOptional);
}

void ReadMessage(Fields& data, Draft& /*draft*/) {
  ReadContent(data, "content", kRequired);
  data.String("author");
}

void ReadRequest(Fields& data, Draft& draft) {
  data.String("model");
  draft.event.proceed = data.Flag("proceed");
  draft.event.continues = data.Flag("continues");
}

void ReadOutput(Fields& data, Draft& /*draft*/) { ReadContent(data, "content", kRequired); }

void ReadCharge(Fields& data, Draft& draft) {
  const double cost_usd = data.Number("cost_usd", 0, kCostUsdMax).value_or(0);
  const json::Value counts = data.Object("usage");
  Fields usage(data, counts ? counts : json::Value("{}"), "usage");
  const auto count = [&](auto name) {
    return usage.Integer(name, kOptional, 0, kTokensMax).value_or(0);
  };
  draft.event.usage = std::make_unique<fb::Usage>(
      count("input"), count("output"), count("cache_read"), count("cache_write"), cost_usd);
}

void ReadDone(Fields& data, Draft& draft) {
  using enum fb::Stop;
  draft.event.stop = ReadWord(data, "stop", kRequired, fb::EnumNameStop,
                              {end, tools, length, pause, refusal, error});
  draft.event.silent = data.Flag("silent");
  ReadCharge(data, draft);
}

void ReadUsage(Fields& data, Draft& draft) {
  data.String("model");
  data.String("for");
  data.Object("usage", kRequired);
  ReadCharge(data, draft);
}

void ReadIntent(Fields& data, Draft& draft) {
  draft.event.tool = data.Id("tool", kRequired);
  const json::Value input = data.all()["input"];  // Any JSON, so null too.
  if (input.missing()) data.Refuse("input", "is required");
  draft.input_digest = Sha256(input.text());
  data.String("provider_id");
  ReadNative(data);
  draft.stated = ReadRepeat(data);
  ReadRepeats(data, draft);
}

void ReadCall(Fields& data, Draft& draft) { draft.event.call = data.Id("call", kRequired); }

void ReadAttempt(Fields& data, Draft& draft) {
  ReadCall(data, draft);
  if (IsServers(draft.event.id)) draft.event.child = data.Id("child");
}

void ReadWordOnAttempt(Fields& data, Draft& draft, std::int64_t attempt_min) {
  ReadCall(data, draft);
  draft.event.attempt = data.Integer("attempt", kRequired, attempt_min).value_or(0);
  ReadContent(data, "content", kOptional);
}

void ReadResult(Fields& data, Draft& draft) {
  using enum Outcome;
  ReadWordOnAttempt(data, draft, 1);
  draft.event.outcome =
      ReadWord(data, "outcome", kRequired, fb::EnumNameOutcome, {done, failed, not_done, unknown});
}

void ReadSettled(Fields& data, Draft& draft) {
  using enum Outcome;
  ReadWordOnAttempt(data, draft, 0);
  draft.event.outcome = ReadWord(data, "outcome", kRequired, fb::EnumNameOutcome,
                                 {done, failed, not_done, abandoned, cancelled});
  data.String("reason");
}

void ReadProbe(Fields& data, Draft& draft) {
  using enum fb::Answer;
  ReadWordOnAttempt(data, draft, 1);
  draft.event.answer = ReadWord(data, "answer", kRequired, fb::EnumNameAnswer,
                                {done, failed, absent, running, unknown});
  draft.event.sealed = data.Flag("sealed");
}

void ReadCompaction(Fields& data, Draft& draft) {
  // Below 0 it names an inherited message.
  draft.event.through = data.Integer("through", kRequired, -kIntegerMax).value_or(0);
  const json::Value summary = ReadContent(data, "summary", kRequired);
  const auto says_something = [](json::Value block) {
    const json::Object members(block);
    return members["type"].is("media") ||
           (members["type"].is("text") && !IsBlank(members["text"].String()));
  };
  if (IsBlank(summary.String()) && std::ranges::none_of(summary.Items(), says_something)) {
    data.Refuse("summary", "must not be blank");
  }
}

void ReadAcknowledged(Fields& data, Draft& draft) {
  draft.event.alert =
      ReadWord(data, "kind", kRequired, fb::EnumNameAlertKind,
               {fb::AlertKind::overdue, fb::AlertKind::contradiction, fb::AlertKind::stuck,
                fb::AlertKind::unhealthy, fb::AlertKind::parked});
  draft.event.call = data.Id("call");
}

void ReadLeaseBegan(Fields& data, Draft& draft) {
  draft.event.worker = data.Id("worker", kRequired);
  draft.event.claimed = data.Flag("claimed");
  draft.event.ttl_ms =
      data.Integer("ttl_ms", kRequired, kLeaseTtlMsMin, kLeaseTtlMsMax).value_or(0);
}

void ReadLeaseEnded(Fields& data, Draft& draft) {
  using enum fb::LeaseEnd;
  draft.event.lease_end =
      ReadWord(data, "reason", kRequired, fb::EnumNameLeaseEnd, {released, expired, taken});
}

void ReadFloor(Fields& data, Draft& draft) {
  data.String("reason", kRequired);
  draft.event.floor = data.Integer("floor", kRequired).value_or(0);
}

void ReadTrusted(Fields& data, Draft& /*draft*/) { data.String("reason"); }

void ReadClosed(Fields& data, Draft& /*draft*/) { data.Integer("part", kRequired); }

void ReadKept(Fields& data, Draft& /*draft*/) { data.Array("once", kRequired); }

struct Type {
  std::string_view name;
  Kind kind;
  OpenTo open_to;
  void (*read)(Fields& data, Draft& draft);
};

constexpr auto kTypes = std::to_array<Type>({
    {"run.configured", Kind::run_configured, OpenTo::kAnyone, ReadConfigured},
    {"run.started", Kind::run_started, OpenTo::kAnyone, ReadConfigured},
    {"run.ended", Kind::run_ended, OpenTo::kAnyone, ReadEnded},
    {"run.restored", Kind::run_restored, OpenTo::kServer, ReadFloor},
    {"run.trusted", Kind::run_trusted, OpenTo::kAnyone, ReadTrusted},
    {"clock.corrected", Kind::clock_corrected, OpenTo::kServer, ReadClockCorrected},
    {"once.kept", Kind::once_kept, OpenTo::kServer, ReadKept},
    {"run.erased", Kind::run_erased, OpenTo::kServer, ReadFloor},
    {"run.redacted", Kind::run_redacted, OpenTo::kServer, ReadRedacted},
    {"user.message", Kind::user_message, OpenTo::kAnyone, ReadMessage},
    {"model.request", Kind::model_request, OpenTo::kWorker, ReadRequest},
    {"model.output", Kind::model_output, OpenTo::kWorker, ReadOutput},
    {"model.done", Kind::model_done, OpenTo::kWorker, ReadDone},
    {"model.usage", Kind::model_usage, OpenTo::kWorker, ReadUsage},
    {"tool.intent", Kind::tool_intent, OpenTo::kWorker, ReadIntent},
    {"tool.call", Kind::tool_call, OpenTo::kWorker, ReadAttempt},
    {"tool.result", Kind::tool_result, OpenTo::kWorker, ReadResult},
    {"tool.settled", Kind::tool_settled, OpenTo::kAnyone, ReadSettled},
    {"tool.probe", Kind::tool_probe, OpenTo::kServer, ReadProbe},
    {"compaction", Kind::compaction, OpenTo::kWorker, ReadCompaction},
    {"alert.acknowledged", Kind::alert_acknowledged, OpenTo::kAnyone, ReadAcknowledged},
    {"lease.began", Kind::lease_began, OpenTo::kServer, ReadLeaseBegan},
    {"lease.ended", Kind::lease_ended, OpenTo::kServer, ReadLeaseEnded},
    {"tool.approval", Kind::tool_approval, OpenTo::kAnyone, ReadApproval},
    {"tool.delivered", Kind::tool_delivered, OpenTo::kWorker, ReadCall},
    {"tool.guarded", Kind::tool_guarded, OpenTo::kServer, ReadGuarded},
    {"tool.unfit", Kind::tool_unfit, OpenTo::kWorker, ReadUnfit},
    {"tool.waiting", Kind::tool_waiting, OpenTo::kServer, ReadCall},
    {"signal.sent", Kind::signal_sent, OpenTo::kAnyone, ReadSignal},
    {"cancel.requested", Kind::cancel_requested, OpenTo::kAnyone, ReadCancel},
    {"cancel.raised", Kind::cancel_raised, OpenTo::kWorker, ReadCancel},
    {"stream.text", Kind::stream_text, OpenTo::kWorker, ReadText},
    {"stream.closed", Kind::stream_closed, OpenTo::kServer, ReadClosed},
    {"run.spawned", Kind::run_spawned, OpenTo::kServer, ReadSpawned},
    {"run.forked", Kind::run_forked, OpenTo::kServer, ReadForked},
    {"run.rewound", Kind::run_rewound, OpenTo::kAnyone, ReadRewound},
    {"checkpoint", Kind::checkpoint, OpenTo::kAnyone, ReadCheckpoint},
    {"blob.stored", Kind::blob_stored, OpenTo::kServer, ReadBlob},
    {"fact.recorded", Kind::fact_recorded, OpenTo::kAnyone, ReadFact},
    {"task.added", Kind::task_added, OpenTo::kAnyone, ReadTaskAdded},
    {"task.closed", Kind::task_closed, OpenTo::kAnyone, ReadTaskClosed},
    {"canonical.set", Kind::canonical_set, OpenTo::kServer, ReadCanonical},
    {"canonical.removed", Kind::canonical_removed, OpenTo::kServer, ReadCanonical},
    {"trigger.set", Kind::trigger_set, OpenTo::kServer, ReadTriggerEvent},
    {"trigger.fired", Kind::trigger_fired, OpenTo::kServer, ReadTriggerEvent},
    {"trigger.removed", Kind::trigger_removed, OpenTo::kServer, ReadTriggerEvent},
});

bool IsUsersType(std::string_view type) { return type.starts_with("x.") && type.size() > 2; }

}  // namespace

void ReadConfigured(Fields& data, Draft& draft) {
  fb::EventT& event = draft.event;
  event.sets_env = static_cast<bool>(data.Any("env"));
  event.drop_opaque = data.Flag("drop_opaque");
  event.sets_policy = ReadPolicy(data).has_value();
  if (const json::Value value = data.Object("agent")) {
    event.sets_agent = true;
    Fields agent(data, value, "agent");
    ReadAgent(agent, event);
  }
  event.sets_labels = static_cast<bool>(data.Any("labels"));
  for (auto& [name, value] : ReadLabels(data))
    event.labels.push_back(std::make_unique<fb::LabelT>(fb::LabelT{{}, name, std::move(value)}));
}

Labels ReadLabels(Fields& parent) {
  const json::Value value = parent.Object("labels");
  if (!value) return {};
  Fields fields(parent, value, "labels");
  if (fields.all().members().size() > kLabelsMax) {
    parent.Refuse("labels", fmt::format("may have at most {} members", kLabelsMax));
    return {};
  }
  Labels labels;
  for (const auto& [name, text] : fields.all().members()) {
    if (!text) continue;
    if (!text.is_string()) fields.Refuse(name.String(), "must be a string");
    if (name.is("")) parent.Refuse("labels", "must not have an empty name");
    labels[name.String()] = text.String();
  }
  return labels;
}

bool IsType(std::string_view type) {
  return IsUsersType(type) || std::ranges::count(kTypes, type, &Type::name) > 0;
}

json::Value ReadContent(Fields& fields, std::string_view name, Fields::Need need) {
  const json::Value content = fields.Any(name, need);
  if (content.is_array()) {
    ForEachObject(fields, name, content, ReadBlock);
  } else if (content && !content.is_string()) {
    fields.Refuse(name, "must be a string or a list of blocks");
  }
  return content;
}

Result<void> FillDraft(Draft& draft, json::Value data, json::Value meta) {
  if (std::max(data.text().size(), meta.text().size()) > kDataBytesMax) {
    return Fail(Code::kTooLarge, "data and meta may each have at most {} MiB; store a reference",
                kDataBytesMax / kMiB);
  }
  if (!data.is_object()) return Fail(Code::kInvalid, "data must be an object");
  const std::string_view type = draft.event.type;
  if (!IsUsersType(type)) {
    const auto* known = std::ranges::find(kTypes, type, &Type::name);
    if (known == kTypes.end())
      return Fail(Code::kInvalid, "type '{}' is unknown; a type of your own begins with 'x.'",
                  type);
    draft.event.kind = known->kind;
    draft.open_to = known->open_to;
    Fields fields(data, "data");
    known->read(fields, draft);
    if (!fields.status()) return fields.status();
  }
  draft.event.data = data.text();
  draft.event.meta = meta.text();
  return {};
}

Result<Draft> MakeDraft(std::string id, std::string type, json::Value data, json::Value meta) {
  Result<Draft> draft;
  draft->event.id = std::move(id);
  draft->event.type = std::move(type);
  if (auto filled = FillDraft(*draft, data, meta); !filled) draft = Fail(filled);
  return draft;
}

}  // namespace oncelog::projector
