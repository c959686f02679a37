#include "tools/client/ledger.h"

#include <spdlog/spdlog.h>

#include "base/hash.h"
#include "base/io/local_socket.h"
#include "base/text.h"

namespace oncelog::client {
namespace {

constexpr Millis kLedgerReplyMs = 20'000;

std::string PresenceName(std::string_view ledger) {
  return fmt::format("oncelog-ledger-{}", ledger);
}

std::string LedgerOf(json::Value call) {
  const std::string attempt = call["attempt_id"].String();
  return attempt.substr(0, attempt.find('.'));
}

// After kFenced, a new lease may do.
bool IsWorthRetrying(const Error& error) { return MayPass(error) || error.code == Code::kFenced; }

}  // namespace

bool IsAttended(json::Value call) {
  return LocalSocket(PresenceName(LedgerOf(call)), SOCK_DGRAM, connect).number >= 0;
}

std::string ActionOf(json::Value tool, json::Value input) {
  return Hex(Hasher().Text(tool.String()).Text(json::Canonical(input, json::kByValue)).Finish());
}

Ledger::Ledger(std::string url, const std::string& run, std::string worker)
    : url_(std::move(url)),
      path_(RunPath(run)),
      worker_(std::move(worker)),
      presence_(LocalSocket(PresenceName(id_), SOCK_DGRAM, bind)) {}

bool Ledger::Made(json::Value call) const { return LedgerOf(call) == id_; }

Result<std::string> Ledger::Post(std::string_view route, const std::string& body) const {
  return Api(url_, kLedgerReplyMs).Post(path_ + std::string(route), body);
}

Result<std::uint64_t> Ledger::Lease() {
  if (epoch_ != 0) return epoch_;
  // It takes over only once, or two kinds of worker would take the run from each other for ever.
  const auto reply =
      Post("/resume", json::ObjectOf("worker", worker_, "share", true, "take_over", !had_lease_));
  if (!reply && reply.error().code == Code::kLeaseHeld)
    return Fail(Code::kLeaseHeld, "another kind of worker has taken over the run");
  if (!reply) return Fail(reply);
  had_lease_ = true;
  epoch_ = json::Value(*reply)["epoch"].Integer().value_or(0);
  if (epoch_ == 0) return Fail(Code::kRunEnded, "the run has ended");
  for (const json::Value call : json::Value(*reply)["calls"].Items()) ReportIfLeft(call);
  return epoch_;
}

Result<void> Ledger::Flush() {
  for (; !owed_.empty(); owed_.pop_front()) {
    const NewEvent& owed = owed_.front();
    const Result<std::uint64_t> epoch = owed.epoch != 0 ? owed.epoch : Lease();
    const Result<std::string> reply =
        epoch ? Post("/events", NewEvent{owed.type, owed.data, *epoch, owed.id}.Body())
              : Fail(epoch);
    if (reply) continue;
    if (reply.error().code == Code::kFenced && owed.epoch == 0) epoch_ = 0;
    if (IsWorthRetrying(reply.error())) return Fail(reply);
    spdlog::error("a {} was refused: {}", owed.type, Printable(reply.error().message));
  }
  return {};
}

bool Ledger::ReportIfLeft(json::Value call, bool leaving) {
  if (!call["state"].is("running") || !call["attempt_id"] || epoch_ == 0) return false;
  const std::string attempt = call["attempt_id"].String();
  const bool unheard = unheard_.erase(attempt) > 0;
  if (!unheard && (Made(call) ? !leaving : IsAttended(call))) return false;
  // Under one id, since several ledgers may notice.
  owed_.push_back({"tool.result",
                   json::ObjectOf("call", call["call"], "attempt", call["attempt"], "outcome",
                                  unheard ? "not_done" : "unknown", "content",
                                  unheard ? "Its permission was lost on the way."
                                          : "The process that ran it has ended."),
                   epoch_, attempt + ".left"});
  return true;
}

Result<void> Ledger::Sweep(bool leaving) {
  const Result<std::string> view = Post("/recover", R"({"calls":[]})");
  if (!view) return Fail(view);
  for (const json::Value call : json::Value(*view)["calls"].Items()) ReportIfLeft(call, leaving);
  return Flush();
}

Result<Permit> Ledger::AskOnce(const Wish& wish) {
  std::unique_lock lock(mutex_);
  const Result<std::uint64_t> epoch = Lease();
  const Result<void> flushed = epoch ? Flush() : Fail(epoch);
  if (!flushed) return Fail(flushed);
  lock.unlock();
  const std::string attempt = fmt::format("{}.{}", id_, NewId());
  json::Writer body;
  body.BeginObject().Field("epoch", *epoch, "id", wish.id, "attempt_id", attempt, "adopt",
                           wish.adopt);
  body.Optional("repeat", wish.repeat).Optional("meta", wish.meta);
  Result<std::string> view =
      Post("/calls", body.Field("tool", wish.tool, "input", wish.input).EndObject().Finish());
  lock.lock();
  if (view) return Permit{std::move(*view), *epoch};
  if (view.error().code == Code::kFenced && epoch_ == *epoch) epoch_ = 0;
  if (MayPass(view.error()) && view.error().code != Code::kUnreachable) unheard_.insert(attempt);
  return Fail(view);
}

Result<Permit> Ledger::Ask(const Wish& wish) {
  const auto ask = [&] {
    return Persistently([&] { return AskOnce(wish); }, wish.outage_ms, IsWorthRetrying);
  };
  const auto is_left = [this](const Permit& call) {
    const std::lock_guard lock(mutex_);
    return ReportIfLeft(json::Value(call.view));
  };
  Result<Permit> asked = ask();
  if (!asked && asked.error().code == Code::kTooManyCalls && MakeRoom()) asked = ask();
  if (asked && is_left(*asked)) asked = ask();
  if (asked && (*asked)["state"].is("maybe_done") && Post("/recover", "{}")) asked = ask();
  return asked;
}

bool Ledger::MakeRoom() {
  const std::lock_guard lock(mutex_);
  const std::string view = Post("/recover", R"({"calls":[]})").value_or("{}");
  for (const json::Value call : json::Value(view)["calls"].Items()) {
    if (!call["state"].is("maybe_done")) continue;
    owed_.push_back({"tool.settled",
                     json::ObjectOf("call", call["call"], "attempt", call["attempt"], "outcome",
                                    "abandoned", "reason", "the run had too many calls in doubt")});
    return Flush().has_value();
  }
  return false;
}

Result<void> Ledger::Confirm(const Permit& permit) const {
  const std::string body = json::ObjectOf("epoch", permit.epoch);
  return StatusOf(Persistently([&] { return Post("/lease", body); }, kOutageMs, MayPass));
}

void Ledger::Report(const Permit& permit, std::string_view outcome, const std::string& value,
                    std::string_view content) {
  json::Writer data;
  data.BeginObject().Field("call", permit["call"]).Field("attempt", permit["attempt"]);
  data.Field("outcome", outcome);
  // The outcome must be recorded, though the server would refuse its value.
  if (value.size() < kDataBytesMax - 4 * kKiB && json::Parse(value, kJsonDepthMax - 8)) {
    data.Field("value", json::Value(value));
  } else if (!value.empty()) {
    content = "The tool's result was too large or too deep to store.";
  }
  if (!content.empty()) data.Field("content", content);
  {
    const std::lock_guard lock(mutex_);
    owed_.push_back({"tool.result", data.EndObject().Finish(), permit.epoch});
  }
  const auto flush = [this] {
    const std::lock_guard lock(mutex_);
    return Flush();
  };
  if (const Result<void> flushed = Persistently(flush, kOutageMs, IsWorthRetrying); !flushed)
    spdlog::warn("a result is not recorded yet: {}", Printable(flushed.error().message));
}

void Ledger::Append(std::string type, std::string data) {
  const std::lock_guard lock(mutex_);
  owed_.push_back({std::move(type), std::move(data)});
  // Another ledger may have released the lease, which the first try finds out.
  if (const auto flushed = Flush(); !flushed && flushed.error().code == Code::kFenced)
    static_cast<void>(Flush());
}

void Ledger::Keep() {
  const std::lock_guard lock(mutex_);
  Result<void> kept = had_lease_ ? Result<void>() : StatusOf(Lease());
  if (kept) kept = Flush();
  if (kept && epoch_ != 0) {
    kept = StatusOf(Post("/lease", json::ObjectOf("epoch", epoch_)));
    if (kept) kept = Sweep(false);
    if (!kept && !MayPass(kept.error())) epoch_ = 0;
  }
  if (!kept && kept.error().code != Code::kFenced)
    spdlog::warn("the run's lease: {}", Printable(kept.error().message));
}

void Ledger::Release() {
  const std::lock_guard lock(mutex_);
  if (Flush() && epoch_ != 0 && Sweep(true))
    static_cast<void>(
        Post("/lease", json::ObjectOf("epoch", epoch_, "release", true, "share", true)));
}

}  // namespace oncelog::client
