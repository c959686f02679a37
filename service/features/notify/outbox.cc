#include "service/features/notify/outbox.h"

#include "service/engine/follower.h"

namespace oncelog::service {
namespace {

// A recipient gets up to ten single notifications, and then one every six seconds. More than that,
// or more than five at once, make a digest, and the pause after each digest doubles.
constexpr Millis kSingleEveryMs = 6'000;
constexpr Millis kSinglesMax = 10;
constexpr Millis kSinglesAtOnceMax = 5;
constexpr Millis kDigestPauseMsMin = 10'000;
constexpr Millis kDigestPauseMsMax = 300'000;
constexpr Millis kResendMsMin = 1'000;
constexpr Millis kResendMsMax = 60'000;

}  // namespace

bool Outbox::Wants(const Matter& matter) const {
  return std::ranges::count(recipient_.on, matter.type) > 0 &&
         IsWithin(recipient_.prefix, matter.run);
}

Result<void> Outbox::Load() {
  const std::string own = Key(index::kNotified, recipient_.name);
  auto scanned = engine_.log().Scan(own, "", [&](std::string_view key, std::string_view value) {
    (key == own ? stored_.emplace() : marks_[std::string(index::RunOf(key, own))]) = value;
    return true;
  });
  if (!scanned) return scanned;
  const json::Object fields{json::Value(stored_ ? std::string_view(*stored_) : "")};
  const auto number = [&](std::string_view name) { return fields[name].Integer().value_or(0); };
  record_ = {fields["cursor"].String(), fields["pending"].String(), fields["through"].String(),
             number("until"),           number("retry_ms"),         number("spent_at"),
             number("pause_ms")};
  // Only a clock that was ahead can have set these.
  const Millis now = engine_.clock().Now();
  if (record_.until > now + kDigestPauseMsMax) record_.until = 0;
  record_.spent_at = std::min(record_.spent_at, now);

  if (std::ranges::count(recipient_.on, "failed") == 0) {
    record_.cursor.clear();
  } else if (const auto known = engine_.log().CountAfter(record_.cursor);
             record_.cursor.empty() || (!known && IsRefusal(known.error().code))) {
    const Result<std::uint64_t> end = engine_.log().CountAfter("");
    if (!end) return Fail(end);
    record_.through = record_.cursor = engine_.log().CursorAt(*end);
    return Save();
  }
  return {};
}

Result<Outbox::Failed> Outbox::ReadFailed() {
  Failed failed{.matters = {}, .cursors = {}, .end = record_.cursor};
  const bool pending = !record_.pending.empty();
  if (record_.cursor.empty() || (pending && record_.through == record_.cursor)) return failed;
  const auto followed =
      FollowPart(engine_.log(), record_.cursor, [&](const Event& event, std::string_view past) {
        if (std::optional<Matter> matter = MatterOfEnd(event); matter && Wants(*matter)) {
          failed.matters.push_back(std::move(*matter));
          failed.cursors.emplace_back(past);
        }
        return !pending || past != record_.through;
      });
  if (!followed) return Fail(followed);
  failed.end = followed->cursor;
  if (followed->more) next_at_ = engine_.clock().Now();
  return failed;
}

void Outbox::Gather(std::vector<Matter>& waiting, const Failed& failed, Millis now) {
  const Millis spent_at = std::max(record_.spent_at, now - kSinglesMax * kSingleEveryMs);
  const bool singly =
      std::ssize(waiting) <= std::min((now - spent_at) / kSingleEveryMs, kSinglesAtOnceMax);
  if (singly) waiting.resize(1);
  record_.spent_at = singly ? spent_at + kSingleEveryMs : now;
  record_.pause_ms =
      singly ? 0 : std::clamp(2 * record_.pause_ms, kDigestPauseMsMin, kDigestPauseMsMax);

  Hasher all;
  for (const Matter& matter : waiting) all.Text(matter.id);
  record_.pending = waiting.size() == 1 ? waiting.front().id : "msg_" + ShortHex(all.Finish());
  std::size_t ends = 0;
  for (const Matter& matter : waiting) {
    matter.type == "failed" ? void(++ends)
                            : changes_.push_back({MarkKey(matter.id), record_.pending});
  }
  record_.through = ends > 0 ? failed.cursors[ends - 1] : record_.cursor;
}

Result<std::optional<Notification>> Outbox::Begin(const std::vector<const Matter*>& standing) {
  const Millis now = engine_.clock().Now();
  if (record_.until > now) {
    next_at_ = record_.until;
    return std::nullopt;
  }
  const Result<Failed> failed = ReadFailed();
  if (!failed) return Fail(failed);
  const bool pending = !record_.pending.empty();
  std::vector<Matter> told = failed->matters;
  for (const Matter* matter : standing) {
    const auto mark = marks_.extract(matter->id);
    if (pending ? mark && mark.mapped() == record_.pending
                : !mark && matter->due <= now && Wants(*matter))
      told.push_back(*matter);
  }
  for (const auto& [ended, notification] : marks_)
    changes_.push_back({MarkKey(ended), std::nullopt});

  if (told.empty()) {
    // What was on its way, if anything, needs nobody any more.
    if (pending) next_at_ = now;
    record_.pending.clear();
    record_.cursor = failed->end;
  } else {
    if (!pending) Gather(told, *failed, now);
    // Should this server die, another takes over then. A lone one goes on as soon as it is back.
    if (engine_.peers().freshness(log::Wait::kYes) != Freshness::kSure)
      record_.until = now + kDeliveryMs + kResendMsMin;
  }
  if (auto saved = Save(); !saved) return Fail(saved);
  if (told.empty()) return std::nullopt;
  return Compose(engine_, recipient_, record_.pending, told);
}

Result<void> Outbox::Finish(bool delivered) {
  record_.retry_ms = delivered ? 0 : std::clamp(2 * record_.retry_ms, kResendMsMin, kResendMsMax);
  next_at_ = record_.until =
      engine_.clock().Now() + (delivered ? record_.pause_ms : record_.retry_ms);
  if (delivered) {
    record_.pending.clear();
    if (!record_.cursor.empty()) record_.cursor = record_.through;
  }
  return Save();
}

Result<void> Outbox::Save() {
  std::string text =
      json::ObjectOf("cursor", record_.cursor, "pending", record_.pending, "through",
                     record_.through, "until", record_.until, "retry_ms", record_.retry_ms,
                     "spent_at", record_.spent_at, "pause_ms", record_.pause_ms);
  if (text == stored_ && changes_.empty()) return {};
  log::Batch batch;
  batch.swaps.push_back(
      {{Key(index::kNotified, recipient_.name), text}, std::exchange(stored_, text)});
  batch.entries = std::exchange(changes_, {});
  return log::AppendAndWait(engine_.log(), std::move(batch));
}

}  // namespace oncelog::service
