#include "service/transaction.h"

#include "base/random.h"
#include "log/chain.h"
#include "projector/intent.h"
#include "recovery/watchdog.h"

namespace oncelog::service {
namespace {

using StagedList = std::vector<std::shared_ptr<const Staged>>;

StagedList With(StagedList list, std::shared_ptr<const Staged> last) {
  list.push_back(std::move(last));
  return list;
}

}  // namespace

Result<projector::Draft> Prepare(std::string id, std::string type, json::Value data,
                                 json::Value meta) {
  auto draft = projector::MakeDraft(std::move(id), std::move(type), data, meta);
  if (!draft) return draft;
  const Random128 salt = Random();
  draft->event.salt = std::make_unique<fb::Salt>(salt);
  draft->payload_digest = log::PayloadDigest(draft->event);
  return draft;
}

Transaction::Transaction(const log::Log& log, const recovery::LiveTools& tools,
                         const std::string& run, std::shared_ptr<const projector::State> base,
                         StagedList under_way, Millis clock)
    : tools_(tools),
      base_(std::move(base)),
      now_(std::max(clock, base_->at)),
      history_(log, run, With(std::move(under_way), staged_)) {}

Result<Event> Transaction::Add(projector::Draft& draft, Epoch epoch, bool imported) {
  fb::EventT& fields = draft.event;
  fields.run = run();
  fields.seq = state().version + 1;
  fields.at = now_;
  fields.actor = caller_->name;
  fields.epoch = epoch;
  fields.imported = imported;
  if (fields.kind == fb::Kind::tool_intent) {
    const recovery::Tool& tool = tools_[fields.tool];
    projector::ResolveRepeat(state(), tool.policy, tool.max_attempts, draft);
  }
  return Admit(draft);
}

Result<Event> Transaction::Admit(projector::Draft& draft) {
  if (!next_) {
    next_ = std::make_shared<projector::State>(*base_);
    staged_->batch.extensions.push_back({run(), {base_->version, base_->hash}, {}});
  }
  fb::EventT& fields = draft.event;
  const Hash hash = log::ChainHash(next_->hash, fields, draft.payload_digest);
  fields.hash = std::make_unique<fb::Sha256>(hash);
  if (fields.kind == fb::Kind::tool_intent) projector::AssignKey(*next_, hash, draft);

  const Event event = Event::Pack(fields);
  auto closed = history_.Apply(*next_, event);
  if (!closed) {
    next_.reset();
    *staged_ = {};
    return Fail(closed);
  }
  staged_->batch.extensions.front().events.push_back(event);
  staged_->ids.emplace(event.id(), fields.seq);
  staged_->AddClosed(run(), fields.seq, std::move(*closed));
  return event;
}

Result<Event> Transaction::Add(std::string id, std::string type, const std::string& data,
                               Epoch epoch) {
  auto draft = Prepare(std::move(id), std::move(type), json::Value(data));
  if (!draft) return Fail(draft);
  return Add(*draft, epoch);
}

std::shared_ptr<Staged> Transaction::Finish(index::SnapshotSchedule& schedule) {
  if (!next_) return nullptr;
  log::Batch& batch = staged_->batch;
  index::AddChanges(run(), *base_, *next_, batch.entries);
  if (staged_->unwatched && recovery::NeedsWatching(*next_)) {
    batch.entries.push_back({Key(index::kWatched, run()), std::to_string(next_->version)});
  }
  for (const Event& event : batch.extensions.front().events) schedule.Count(event);
  schedule.AddIfDue(run(), *next_, batch.entries);
  return staged_;
}

}  // namespace oncelog::service
