#include "service/feed/indexer.h"

#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <unistd.h>
#include <thread>

#include "log/feed_cursor.h"
#include "log/rocks/log.h"
#include "service/engine/follower.h"

namespace oncelog::service {
namespace {

// Low enough to give way to appends, but not so low that it starves while it holds the index.
constexpr int kIndexerNiceness = 10;
// Events gather meanwhile, and share a commit.
constexpr Millis kIndexerPauseMs = 250;
constexpr Millis kIndexerRetryMs = 5'000;
// So far behind, it does not pause.
constexpr std::uint64_t kFarBehindEvents = 10'000;
// With no core to spare, even a thread of low priority slows the others. So while the feed grows
// this fast, it works only for a moment between its pauses.
constexpr unsigned kSpareCoreFrom = 4;
constexpr std::uint64_t kRushEventsPerMs = 4;
constexpr Millis kMomentMs = 10;

}  // namespace

Indexer::Indexer(Engine& engine, std::filesystem::path directory)
    : engine_(engine), log_(engine.log()), directory_(std::move(directory)) {
  engine.Every(kIndexerPauseMs, Engine::kIndexing, [this] { Follow(); });
}

std::uint64_t Indexer::lag() const {
  const std::lock_guard lock(place_mutex_);
  return log_.CountAfter(cursor_).value_or(0);
}

void Indexer::NotePlace(const std::string& cursor) {
  const std::lock_guard lock(place_mutex_);
  cursor_ = cursor;
}

Indexer::Hold Indexer::Borrow() {
  ++borrowers_;
  std::unique_lock lock(mutex_);
  --borrowers_;
  return lock;
}

Indexer::Hold Indexer::BorrowOr(std::packaged_task<void()>& errand) {
  const std::future<void> done = errand.get_future();
  ++borrowers_;
  errand_ = &errand;
  Hold hold(mutex_, std::defer_lock);
  // By the system's clock, which ThreadSanitizer understands.
  while (errand_ != nullptr &&
         !hold.try_lock_until(std::chrono::system_clock::now() + std::chrono::milliseconds(2))) {
  }
  --borrowers_;
  if (errand_.exchange(nullptr) != nullptr) return hold;
  done.wait();
  return {};
}

void Indexer::Follow() {
  setpriority(PRIO_PROCESS, gettid(), kIndexerNiceness);
  const Clock& clock = engine_.clock();
  const bool gives_way = std::thread::hardware_concurrency() < kSpareCoreFrom;
  for (bool again = clock.Steady() >= retry_at_; again && !engine_.stopping();) {
    const auto before = std::exchange(looked_, {clock.Steady(), log_.CountAfter("").value_or(0)});
    const bool rush =
        gives_way &&
        looked_.second > before.second + kRushEventsPerMs * (looked_.first - before.first);
    const Deadline until = rush ? After(kMomentMs) : Deadline::max();
    const std::lock_guard lock(mutex_);
    const Result<void> advanced = Advance([&] { return borrowers_ == 0 && After(0) < until; });
    if (!advanced && retry_at_ == 0)
      spdlog::error("searches fall behind: {}", advanced.error().message);
    retry_at_ = advanced ? 0 : clock.Steady() + kIndexerRetryMs;
    again = advanced && lag() >= kFarBehindEvents && borrowers_ == 0 && !rush;
  }
}

Result<void> Indexer::Advance(const std::function<bool()>& go_on, bool* put_off) {
  if (auto opened = Open(); !opened || log_.CountAfter(index_->cursor()) == 0U) return opened;
  std::string taken = index_->cursor();
  const auto add = [&](const Event& event, std::string_view past) -> Result<bool> {
    if (put_off != nullptr) {
      *put_off = index_->RebuildsFor(event);
      if (*put_off) return false;
      taken = past;
    }
    if (auto read = event->kind() == fb::Kind::run_redacted ? Reread(event) : Result<void>(); !read)
      return Fail(read);
    const Result<Derived> derived = ReadRows(engine_, event, *prices_, false);
    if (!derived) return Fail(derived);
    index_->Add(event, search::Signed(log::PositionIn(past)), derived->rows, derived->tool);
    return go_on();
  };
  index_->Begin();
  const Result<Followed> followed = FollowPart(log_, index_->cursor(), add);
  if (!followed) {
    index_.reset();
    return Fail(followed);
  }
  if (put_off == nullptr || !*put_off) taken = followed->cursor;
  index_->Commit(taken);
  Result<void> committed = Check();
  if (committed) NotePlace(taken);
  return committed;
}

Result<void> Indexer::Reread(const Event& redacted) {
  index_->Unlearn(redacted);
  // A page at a time, since rows read the log too.
  for (Seq after = 0; after + 1 < redacted->seq(); after += kPageItemsDefault) {
    std::vector<Event> page;
    const log::Range range{after, std::min<Seq>(after + kPageItemsDefault + 1, redacted->seq())};
    auto read = log_.Read(redacted.run(), range, [&](const Event& event) {
      page.push_back(event);
      return true;
    });
    if (!read) return read;
    for (const Event& event : page) {
      const Result<Derived> derived = ReadRows(engine_, event, *prices_, false);
      if (!derived) return Fail(derived);
      index_->AddAgain(event, derived->rows);
    }
  }
  return {};
}

Result<void> Indexer::CatchUp() {
  const Result<std::uint64_t> wanted = log_.CountAfter("");
  if (!wanted) return Fail(wanted);
  const std::unique_lock lock = Borrow();
  while (log_.CountAfter("").value_or(0) < *wanted + lag()) {
    // What cannot be brought up to date must not keep what a redaction has removed.
    if (!Advance([] { return true; })) return Delete();
  }
  return {};
}

Result<void> Indexer::Open() {
  Result<void> opened;
  // The second try finds a damaged one deleted.
  for (int tries = 0; !index_ && tries < 2; ++tries) {
    const Result<std::string> file = directory_.empty() ? "" : search::PrepareFile(directory_);
    if (!file) return Fail(file);
    index_.emplace(log_, *file, [this] {
      if (auto* errand = errand_.exchange(nullptr))
        std::packaged_task<void()>(std::move(*errand))();
    });
    opened = Check();
    if (opened) NotePlace(index_->cursor());
    prices_ = nullptr;
  }
  const auto prices = engine_.parts().Get<prices::LivePrices>().Get();
  if (!index_ || prices == prices_) return opened;
  prices_ = prices;
  index_->UsePrices(*prices);
  return Check();
}

Result<void> Indexer::Check() {
  index_->database().Tidy();
  if (index_->status()) return {};
  const Error error = index_->status().error();
  const bool damaged = index_->damaged();
  index_.reset();
  if (!damaged) return Failure(error);
  spdlog::warn("{}; building it anew", error.message);
  const Result<void> deleted = Delete();
  return deleted ? Fail(Code::kIo, "{}; it is being built anew", error.message) : deleted;
}

Result<void> Indexer::Delete() {
  index_.reset();
  NotePlace("");
  return directory_.empty() ? Result<void>() : StatusOf(search::DeleteFiles(directory_));
}

Result<std::string> Indexer::Ask(const Question& ask) {
  if (!index_) return Fail(Code::kIo, "the search index is not open");
  json::Writer out;
  if (auto written = ask(out.BeginObject(), index_->database()); !written) return Fail(written);
  return out.Field("lag", lag()).EndObject().Finish();
}

Result<std::string> Indexer::Answer(Deadline deadline, const Question& ask, bool wordless) {
  const std::string asked_at = [&] {
    const std::lock_guard lock(place_mutex_);
    return cursor_;
  }();
  const std::uint64_t wanted = log_.CountAfter(asked_at).value_or(0);
  Result<std::string> answer;
  std::packaged_task<void()> errand([&] { answer = Ask(ask); });
  const Hold hold = wordless ? BorrowOr(errand) : Borrow();
  if (!hold) return answer;
  const auto in_time = [&] { return After(0) < deadline; };
  // What arrives meanwhile is not waited for.
  const auto behind = [&] { return log_.CountAfter(asked_at).value_or(0) - wanted < lag(); };
  if (auto reachable = log_.CountAfter(""); !reachable) return Fail(reachable);
  for (bool again = false;; again = true) {
    bool put_off = false;
    while (!put_off && behind() && in_time() && Advance(in_time, wordless ? &put_off : nullptr)) {
    }
    if (auto opened = Open(); !opened) return Fail(opened);
    answer = Ask(ask);
    const Result<void> well = Check();
    // A question that came upon damage is put to the new index.
    if (well || again) return well ? answer : Fail(well);
  }
}

Result<void> Indexer::Forget(const std::vector<std::string>& runs) {
  const std::unique_lock lock = Borrow();
  if (!Open()) return Delete();
  index_->Begin();
  for (const std::string& run : runs) index_->ForgetIfErased(run);
  index_->Commit(std::string(index_->cursor()));
  index_->Scrub();
  return Check() ? Result<void>() : Delete();
}

Result<void> DeleteIndex(const std::filesystem::path& directory) {
  const Result<bool> deleted = directory.empty() ? false : search::DeleteFiles(directory);
  // The folder in a store goes too, unless something else is in it.
  if (deleted.value_or(false) && log::HasStore(directory.parent_path())) rmdir(directory.c_str());
  return StatusOf(deleted);
}

}  // namespace oncelog::service
