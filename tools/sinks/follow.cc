#include "tools/sinks/follow.h"

#include "base/random.h"
#include "base/text.h"

namespace oncelog::sinks {
namespace {

constexpr Millis kPauseMsFirst = 100;
constexpr Millis kPauseMsMax = 10'000;
constexpr std::size_t kBatchBytesMax = 64 * kMiB;
// At the feed's end, so that a busy server is not asked for each event singly.
constexpr Millis kRestMs = 200;
constexpr Millis kIdleWaitMs = 30'000;

// Goes on from the batch's cursor, and returns whether it reaches the feed's end. `place_saved`:
// the server has that cursor, or is not to keep it.
Result<bool> Gather(const Feed& feed, const Destination& destination, bool place_saved,
                    Batch& batch) {
  const Clock clock;
  std::optional<Millis> due;
  for (std::size_t bytes = 0;;) {
    // It waits only when there is nothing to deliver or to save.
    const bool idle = !feed.once && !due && place_saved;
    const std::string target = fmt::format(
        "/v1/events?mask=true&limit={}&rows={}&wait_ms={}{}", kPageItemsMax, destination.wants_rows,
        idle ? kIdleWaitMs : 0, client::Parameter("cursor", batch.cursor));
    Result<std::string> page = Patiently([&] { return feed.api.Get(target); });
    if (!page && page.error().code == Code::kCursorLost)
      return Fail("the sink's place is lost, and --after takes the cursor to go on from", page);
    if (!page) return Fail(page);
    const std::string& text = batch.pages.emplace_back(std::move(*page));
    const json::Object reply{json::Value(text)};
    const std::vector<json::Value> events = reply["events"].Items();
    std::ranges::copy(events, std::back_inserter(batch.events));
    std::ranges::move(reply["rows"].Objects(), std::back_inserter(batch.rows));
    batch.cursor = reply["cursor"].String();
    bytes += text.size();

    const bool caught_up = events.size() < kPageItemsMax && text.size() <= kPageBytesMax;
    if (!due) due = clock.Steady() + destination.gather_ms;
    const Millis left = *due - clock.Steady();
    if (left <= 0 || bytes >= kBatchBytesMax) return caught_up;
    if (caught_up && (feed.once || batch.events.empty())) return true;
    if (caught_up) client::Sleep(std::min<Millis>(left, 1000));
  }
}

}  // namespace

Result<std::string> Follow(const Feed& feed, const Destination& destination) {
  if (auto there = feed.once ? feed.api.Get("/v1/events?limit=1") : ""; !there) return there;
  const std::string consumer = "/v1/consumers/" + PercentEncoded(feed.consumer);
  auto known = feed.consumer.empty() ? "" : Patiently([&] { return feed.api.Get(consumer); });
  if (!known && known.error().code != Code::kNoSuchConsumer) return known;
  std::string saved = known ? json::Value(*known)["cursor"].String() : "";
  std::string cursor = feed.after.empty() ? destination.place.value_or(saved) : feed.after;
  const auto is_saved = [&] { return feed.consumer.empty() || saved == cursor; };
  for (std::size_t copied = 0;;) {
    Batch batch{.cursor = cursor};
    const Result<bool> caught_up = Gather(feed, destination, is_saved(), batch);
    if (!caught_up) return Fail(caught_up);
    if (auto delivered = destination.deliver(batch); !delivered) return Fail(delivered);
    copied += batch.events.size();
    cursor = batch.cursor;
    if (!is_saved()) {
      const auto body =
          json::ObjectOf("cursor", cursor, "expect", json::OnlyIf(!destination.place, saved));
      if (auto put = Patiently([&] { return feed.api.Put(consumer, body); }); !put) return put;
      saved = cursor;
    }
    if (*caught_up && feed.once) return json::ObjectOf("events", copied, "cursor", cursor);
    if (*caught_up && destination.gather_ms == 0) client::Sleep(kRestMs);
  }
}

bool BackOff(const Error& error, int earlier) {
  if (!client::MayPass(error) || error.code == Code::kCorrupt) return false;
  const Millis pause = std::min(kPauseMsFirst << std::min(earlier, 16), kPauseMsMax);
  spdlog::warn("trying again in {} s: {}", static_cast<double>(pause) / 1000,
               Printable(error.message, 1000));
  // Up to a quarter more, so that sinks which failed together do not come back together.
  client::Sleep(pause + pause * Random().front() / 1024);
  return true;
}

}  // namespace oncelog::sinks
