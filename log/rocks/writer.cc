#include "log/rocks/writer.h"

#include <spdlog/spdlog.h>

#include <future>

#include "log/chain.h"
#include "log/rocks/layout.h"

namespace oncelog::log::rocks {
namespace {

// A head that is not remembered costs two point reads.
constexpr std::size_t kHeadsMax = 32'768;
constexpr std::chrono::milliseconds kRetryPause(250);

// A write that failed may be found after reopening, so nothing may be built on its absence.
Failure Stopped(const rocksdb::Status& status) {
  spdlog::critical("a write failed, and no more are taken until the disk is well: {}",
                   status.ToString());
  return Fail(status.IsNoSpace() ? Code::kDiskFull : Code::kOutcomeUnknown,
              "{}, so this request may or may not be stored; run no tool on it, and send it again",
              status.IsNoSpace() ? "the disk is full" : "a write to the disk failed");
}

}  // namespace

Writer::~Writer() {
  queue_.Finish();
  // So that the next start has no WAL to replay or to check.
  if (health_ && store_.db().Flush({}).ok()) store_.high_water().Close(last_);
}

Result<void> Writer::WriteAndWait(rocksdb::WriteBatch keys, const std::string& run) {
  const auto promise = std::make_shared<std::promise<Result<void>>>();
  WriteQueue::Item queued{std::make_shared<const Batch>(),
                          [promise](const Result<void>& result) { promise->set_value(result); }};
  queued.alone = [&] {
    staged_ = std::move(keys);
    heads_.erase(run);
  };
  queue_.Add(std::move(queued));
  return promise->get_future().get();
}

Result<void> Writer::Health() const {
  const std::lock_guard lock(mutex_);
  return health_;
}

void Writer::SetHealth(Result<void> health) {
  const std::lock_guard lock(mutex_);
  health_ = std::move(health);
}

void Writer::TryTheDiskAgain() {
  const auto began = std::chrono::steady_clock::now();
  if (began < retry_at_) return;
  const Result<void> reopened = store_.Reopen();
  // A try can hold up reads, so tries take no more than a fifth of the time.
  retry_at_ = began + 5 * (std::chrono::steady_clock::now() - began) + kRetryPause;
  if (!reopened) return;
  spdlog::warn("the disk is well again, and writes are taken");
  SetHealth({});
}

void Writer::Run() {
  for (WriteQueue::Group group; TakeGroup(group);) {
    if (!health_) TryTheDiskAgain();
    if (health_) group.empty() ? store_.high_water().Settle() : Commit(group);
    // A refusal may rest on an earlier batch of its group, so it fails along with that.
    for (WriteQueue::Item& queued : group) {
      if (!health_) queued.result = health_;
    }
    WriteQueue::Answer(group, observer_);
  }
}

bool Writer::TakeGroup(WriteQueue::Group& group) {
  const bool was_lone = group.size() == 1;
  group.clear();
  spin_.Begin();
  while (was_lone && !queue_.has_any() && spin_.StayAwake()) std::this_thread::yield();
  const bool more = queue_.Take(group, health_ ? store_.high_water().settle_at() : retry_at_);
  spin_.End();
  return more;
}

void Writer::Commit(WriteQueue::Group& group) {
  if (heads_.size() > kHeadsMax) heads_.clear();
  swapped_.clear();
  staged_.Clear();
  const Position before = last_;
  std::size_t batches = 0;
  for (WriteQueue::Item& queued : group) {
    if (queued.alone) queued.alone();
    queued.result = Check(*queued.batch);
    if (!queued.result) continue;
    Stage(*queued.batch);
    ++batches;
  }
  StageFeedChunk();
  if (staged_.Count() == 0) return;

  // With `sync`, RocksDB shows a write to readers only after the sync.
  rocksdb::WriteOptions options;
  options.sync = true;
  const auto began = std::chrono::steady_clock::now();
  if (const rocksdb::Status status = store_.db().Write(options, &staged_); !status.ok()) {
    SetHealth(Stopped(status));
    last_ = before;
    heads_.clear();
    retry_at_ = std::chrono::steady_clock::now() + kRetryPause;
    return;
  }
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
  store_.high_water().Raise(last_, staged_.GetDataSize());
  if (observer_.committed) observer_.committed(batches, last_ - before, took.count());
  if (staged_.GetDataSize() > kMiB) staged_ = rocksdb::WriteBatch();
}

Result<void> Writer::Check(const Batch& batch) {
  for (const Extension& extension : batch.extensions) {
    const Result<bool> same = HeadIs(extension.run, extension.expect);
    if (!same) return Fail(same);
    if (!*same) return Fail(Code::kHeadMoved, "run '{}' has changed", extension.run);
  }
  for (const Swap& swap : batch.swaps) {
    const auto staged = swapped_.find(swap.entry.key);
    const Result<std::optional<std::string>> held =
        staged != swapped_.end() ? staged->second : GetValue(store_.db(), EntryKey(swap.entry.key));
    if (!held) return Fail(held);
    if (*held != swap.expect) return Fail(Code::kKeyTaken, "a key is taken");
  }
  return {};
}

Result<bool> Writer::HeadIs(const std::string& run, const Head& expect) {
  if (const auto known = heads_.find(run); known != heads_.end())
    return known->second.head == expect;
  const auto next = GetValue(store_.db(), Key(kEvents, run, expect.version + 1));
  if (!next) return Fail(next);
  if (next->has_value()) return false;
  if (expect.version == 0) return true;
  const auto last = GetEvent(store_.db(), run, expect.version);
  if (!last) return Fail(last);
  return last->has_value() && (*last)->hash() == expect.hash;
}

template <class... Parts>
void Writer::Put(std::string_view value, char table, const Parts&... parts) {
  key_.assign(1, table);
  (AppendKeyPart(key_, parts), ...);
  ONCELOG_ASSERT(staged_.Put(key_, value).ok());
}

void Writer::Stage(const Batch& batch) {
  for (const Extension& extension : batch.extensions) {
    Recent& run = heads_[extension.run];
    run.head = HeadAfter(extension);
    for (const Event& event : extension.events) Stage(event, run);
  }
  for (const Event& event : batch.replacements)
    Put(event.bytes(), kEvents, event.run(), event->seq());
  for (const Swap& swap : batch.swaps) {
    swapped_[swap.entry.key] = swap.entry.value;
    Stage(swap.entry);
  }
  for (const Entry& entry : batch.entries) Stage(entry);
}

void Writer::Stage(const Event& event, Recent& run) {
  const Seq seq = event->seq();
  if (std::exchange(run.block, BlockStart(seq)) != BlockStart(seq)) run.types.clear();
  auto type = run.types.find(event.type());
  if (type == run.types.end()) type = run.types.emplace(event.type(), 0).first;
  const int earlier = type->second++;
  place_.clear();
  AppendNumber(place_, seq);
  AppendNumber(place_, ++last_);
  Put(event.bytes(), kEvents, event.run(), seq);
  Put(place_, kIds, event.run(), event.id());
  if (earlier <= kOwnTypeKeys)
    Put(earlier < kOwnTypeKeys ? std::string_view(place_).substr(8) : kAndLater, kTypes,
        event.run(), event.type(), seq);
  AppendFeedItem(chunk_, event);
  if (++chunk_items_ == kFeedChunkItemsMax) StageFeedChunk();
}

void Writer::Stage(const Entry& entry) {
  key_.assign(1, kEntries).append(entry.key);
  ONCELOG_ASSERT((entry.value ? staged_.Put(key_, *entry.value) : staged_.Delete(key_)).ok());
}

void Writer::StageFeedChunk() {
  if (chunk_items_ > 0) Put(chunk_, kFeed, last_.load());
  chunk_.clear();
  chunk_items_ = 0;
}

}  // namespace oncelog::log::rocks
