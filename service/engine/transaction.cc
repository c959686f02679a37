#include "service/engine/transaction.h"

#include "base/json_writer.h"
#include "base/random.h"
#include "log/chain.h"
#include "projector/apply.h"
#include "projector/intent.h"
#include "projector/permit.h"
#include "projector/snapshot.h"
#include "projector/times.h"
#include "recovery/watchdog.h"

namespace oncelog::service {
namespace {

using StagedList = std::vector<std::shared_ptr<const Staged>>;

StagedList With(StagedList list, std::shared_ptr<const Staged> last) {
  list.push_back(std::move(last));
  return list;
}

}  // namespace

Result<void> Prepare(projector::Draft& draft, std::string id, std::string type, json::Value data,
                     json::Value meta) {
  draft.event.id = std::move(id);
  draft.event.type = std::move(type);
  if (auto filled = projector::FillDraft(draft, data, meta); !filled) return filled;
  const Random128 salt = Random();
  draft.event.salt = std::make_unique<fb::Salt>(salt);
  draft.payload_digest = log::PayloadDigest(draft.event);
  return {};
}

Result<projector::Draft> Prepare(std::string id, std::string type, json::Value data,
                                 json::Value meta) {
  Result<projector::Draft> draft;
  if (auto made = Prepare(*draft, std::move(id), std::move(type), data, meta); !made)
    draft = Fail(made);
  return draft;
}

json::Value MemberOf(const projector::Draft& draft, std::string_view name) {
  const std::string& data = draft.event.data;
  // An escape could spell the name otherwise.
  const bool may = data.find(name) != std::string::npos || data.find("\\u00") != std::string::npos;
  return may ? json::Value(data)[name] : json::Value();
}

void NoteDecided(projector::Draft& draft, std::string_view name, std::string_view value) {
  json::Writer decided;
  decided.BeginObject();
  for (const json::Object earlier{json::Value(draft.event.decided)};
       const auto& member : earlier.members())
    decided.Add(member.name).Add(member.value);
  draft.event.decided = decided.Field(name, json::Value(value)).EndObject().Finish();
}

Transaction::Transaction(const Setting& setting, const std::string& run,
                         std::shared_ptr<const projector::State> base, StagedList under_way,
                         std::unique_ptr<Attachment>& attachment)
    : setting_(setting),
      base_(std::move(base)),
      now_(NowFor(*base_, setting.clock)),
      history_(setting.source, run, With(std::move(under_way), staged_)),
      attachment_(attachment) {
  if (setting.freshness != Freshness::kSure)
    history_.StandAt(*base_, setting.freshness == Freshness::kHoped ? &hoped_ : nullptr);
}

bool Transaction::HopesGetChecked() const {
  return next_ && std::ranges::all_of(
                      hoped_, [&](const std::string& id) { return staged_->ids.contains(id); });
}

Result<Event> Transaction::Add(projector::Draft& draft, Epoch epoch, bool imported) {
  fb::EventT& fields = draft.event;
  if (fields.kind != fb::Kind::clock_corrected) {
    if (auto corrected = CorrectClock(0); !corrected) return Fail(corrected);
  }
  fields.run = run();
  fields.at = std::max(now_, state().at);
  fields.decided.clear();
  fields.actor = caller_->name;
  fields.epoch = epoch;
  fields.imported = imported;
  if (fields.kind == fb::Kind::tool_intent) {
    const recovery::Tool& tool = around().tools[fields.tool];
    projector::ResolveRepeat(state(), tool.policy, tool.max_attempts, draft);
  }
  if (auto vetted = CallEach(around().features, &Feature::before, *this, draft); !vetted)
    return Fail(vetted);
  if (fields.at != now_) NoteDecided(draft, "time", std::to_string(now_));
  fields.seq = state().version + 1;
  Result<Event> event = Admit(draft);
  if (!event) return event;
  const auto followed = CallEach(around().features, &Feature::after, *this, *event);
  return followed ? event : Fail(followed);
}

Result<Event> Transaction::Admit(projector::Draft& draft) {
  if (auto fence = CheckFence(state(), draft); !fence) return Fail(fence);
  if (!next_) {
    next_ = std::make_shared<projector::State>(*base_);
    staged_->batch.extensions.push_back({run(), {base_->version, base_->hash}, {}});
    staged_->batch.extensions.front().events.reserve(2);
  }
  fb::EventT& fields = draft.event;
  const Hash hash = log::ChainHash(next_->hash, fields, draft.payload_digest);
  fields.hash = std::make_unique<fb::Sha256>(hash);
  if (fields.kind == fb::Kind::tool_intent) projector::AssignKey(*next_, hash, draft);

  const Event event = Event::Pack(fields);
  auto closed = projector::Apply(*next_, event, history_);
  if (!closed) {
    next_.reset();
    *staged_ = {};
    return Fail(closed);
  }
  staged_->batch.extensions.front().events.push_back(event);
  staged_->ids.emplace(event.id(), fields.seq);
  if (auto indexed = Index(history_, *next_, event, std::move(*closed), *staged_); !indexed)
    return Fail(indexed);
  return event;
}

Result<Event> Transaction::Add(std::string id, std::string type, const std::string& data,
                               Epoch epoch) {
  auto draft = Prepare(std::move(id), std::move(type), json::Value(data));
  if (!draft) return Fail(draft);
  return Add(*draft, epoch);
}

Result<void> Transaction::AddOwn(std::string_view what, std::string type, const std::string& data) {
  const Caller* const caller = std::exchange(caller_, &kServer);
  const Result<Event> added =
      Add(fmt::format("oncelog:{}:{}", what, state().version + 1), std::move(type), data);
  caller_ = caller;
  return StatusOf(added);
}

Result<void> Transaction::Settle(const Call& call, fb::Outcome outcome, std::string_view reason,
                                 json::Value source, json::Value doubts) {
  json::Writer data;
  data.BeginObject().Field("call", call.id).Field("attempt", call.attempt());
  data.Field("outcome", EnumNameOutcome(outcome)).Optional("doubts", doubts);
  if (source.text().size() + data.size() + reason.size() + kKiB > kDataBytesMax) {
    data.Field("reason", fmt::format("{}; the result is too large to repeat here", reason));
  } else {
    const json::Object result(source);
    data.Field("reason", reason)
        .Optional("content", result["content"])
        .Optional("value", result["value"]);
  }
  return AddOwn("settled", "tool.settled", data.EndObject().Finish());
}

Result<void> Transaction::AddErased(std::string_view reason) {
  if (auto ready = CallEach(around().features, &Feature::erase, *this, reason); !ready)
    return ready;
  const Result<Epoch> floor = history_.LastEpoch(state());
  const Result<Event> first = floor ? history_.Read(1) : Fail(floor);
  if (!first) return Fail(first);
  if (!IsServers(first->id()) && !IsServers(run()))
    staged_->Put(index::ErasedFirstKey(run(), first->id(), first->data()), "");
  return StatusOf(
      Add("oncelog:erased", "run.erased", json::ObjectOf("reason", reason, "floor", *floor)));
}

Result<void> Transaction::CorrectClock(Millis earliest) {
  if (!IsDatedAhead(state(), now_)) return {};
  return AddOwn("clock", "clock.corrected", json::ObjectOf("earliest", earliest));
}

std::shared_ptr<Staged> Transaction::Finish(index::SnapshotSchedule& schedule, bool check_head) {
  log::Batch& batch = staged_->batch;
  if (!next_) {
    check_head |= setting_.freshness != Freshness::kSure && !batch.swaps.empty();
    // An erased run's events are on their way out, so its head says nothing.
    if (check_head && !base_->erased)
      batch.extensions.push_back({run(), {base_->version, base_->hash}, {}});
    return check_head || !batch.swaps.empty() ? staged_ : nullptr;
  }
  index::AddChanges(around().features, run(), *base_, *next_, batch.entries);
  if (base_->lease && !next_->lease) around().peers.ForgetLease(*this);
  if (staged_->unfinished_import == true) {
    staged_->Put(Key(index::kWatched, run()), std::to_string(next_->version));
  } else if (staged_->unfinished_import && !recovery::NeedsWatching(*next_)) {
    batch.entries.push_back({Key(index::kWatched, run()), std::nullopt});
  }
  for (const Event& event : batch.extensions.front().events) schedule.Count(event);
  schedule.AddIfDue(run(), *next_, batch.entries);
  return staged_;
}

Result<void> Index(const History& history, const projector::State& state, const Event& event,
                   std::vector<projector::Call>&& closed, Staged& staged) {
  auto indexed =
      CallEach(history.source().features, &Feature::index, history, state, event, closed, staged);
  if (!indexed) return indexed;
  for (projector::Call& call : closed) {
    staged.batch.entries.push_back(
        {index::ClosedCallKey(event.run(), call.step, event->seq()), projector::PackCall(call)});
    const Step step = call.step;
    staged.closed.try_emplace({step, event->seq()}, std::move(call));
  }
  // Replaying a rewind loads an earlier state, which must not replay earlier rewinds in its turn.
  if (event->kind() == fb::Kind::run_rewound) {
    index::AddSnapshot(event.run(), state, staged.batch.entries);
    staged.rewound.emplace(state.version, state);
  }
  return {};
}

}  // namespace oncelog::service
