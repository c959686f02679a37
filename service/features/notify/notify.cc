#include "service/features/notify/notify.h"

#include <spdlog/spdlog.h>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>

#include "service/features/notify/outbox.h"

namespace oncelog::service {
namespace {

constexpr Millis kRoundEveryMs = 500;

struct Delivery {
  Outbox* outbox;
  Notification notification;
  Result<void> status = Fail(Code::kUnavailable, "the server is stopping");
};

asio::awaitable<void> Deliver(Delivery& delivery, Millis now) {
  const Recipient& recipient = delivery.outbox->recipient();
  HttpClient client(
      ParseUrl(recipient.url).value_or(Url()),
      {recipient.ca_file, SignedHeaders(recipient, delivery.notification, now), kMiB});
  const Deadline deadline = After(kDeliveryMs);
  const auto reply = co_await client.Send("POST", "", delivery.notification.body, deadline);
  delivery.status = StatusOf(reply);
  if (reply && reply->status / 100 != 2)
    delivery.status = Fail(Code::kIo, "status {}", reply->status);
}

class Notifier {
 public:
  explicit Notifier(Engine& engine) : engine_(engine), matters_(engine) {
    engine.OnDurable([this](const Staged&, const State&, const State&) { grew_ = true; });
    engine.OnElsewhere([this](std::string_view, std::string_view) { grew_ = true; });
    engine.Every(
        kRoundEveryMs, Engine::kNotifying, [this] { Work(); }, [this] { return wanted_.load(); });
  }

  void Configure(std::vector<Recipient> recipients) {
    const std::lock_guard lock(mutex_);
    if (!recipients.empty()) wanted_ = true;
    configured_ = std::move(recipients);
    reconfigured_ = true;
  }

  Result<void> Enrol() {
    for (const Recipient& recipient : Configured()) {
      Result<void> loaded = Outbox(engine_, recipient).Load();
      if (!loaded && !Runs::WasOvertaken(loaded)) return loaded;
    }
    return {};
  }

  std::map<std::string, std::int64_t> Failures() {
    const std::lock_guard lock(mutex_);
    std::map<std::string, std::int64_t> failures;
    for (const Recipient& recipient : configured_)
      failures[recipient.name] = failures_[recipient.name];
    return failures;
  }

 private:
  std::vector<Recipient> Configured() {
    const std::lock_guard lock(mutex_);
    return configured_;
  }

  void Work() {
    if (reconfigured_.exchange(false)) {
      recipients_ = Configured();
      matters_.Turn(!recipients_.empty());
      next_at_ = 1;
    }
    if (recipients_.empty()) return;
    Result<void> status = matters_.Refresh();
    while (status && !engine_.stopping() && HasNews()) status = Round();
    if (status) return;
    next_at_ = engine_.clock().Now() + kRoundEveryMs;
    if (!Runs::WasOvertaken(status) && engine_.log().Health())
      spdlog::warn("notifications wait: {}", status.error().message);
  }

  // Spares the store a look while nothing has changed.
  bool HasNews() {
    const Millis now = engine_.clock().Now();
    std::size_t sum = 0;
    for (const Matter* matter : matters_.All()) {
      if (matter->due <= now) sum += std::hash<std::string>()(matter->id);
    }
    const bool feed = now - followed_at_ >= kRoundEveryMs && grew_.exchange(false) &&
                      std::ranges::any_of(recipients_, [](const Recipient& recipient) {
                        return std::ranges::count(recipient.on, "failed") > 0;
                      });
    if (feed) followed_at_ = now;
    return std::exchange(due_sum_, sum) != sum || feed || (next_at_ != 0 && next_at_ <= now);
  }

  // At most one notification for each recipient, side by side.
  Result<void> Round() {
    std::list<Outbox> outboxes;
    for (const Recipient& recipient : recipients_) {
      if (auto loaded = outboxes.emplace_back(engine_, recipient).Load(); !loaded) return loaded;
    }
    // So that no mark is for a matter that only another server has seen yet.
    if (auto heard = engine_.peers().Review(); !heard) return heard;
    if (auto refreshed = matters_.Refresh(); !refreshed) return refreshed;

    Result<void> status;
    std::vector<Delivery> deliveries;
    for (Outbox& outbox : outboxes) {
      auto begun = outbox.Begin(matters_.All());
      if (!begun) status = Fail(begun);
      if (auto notification = std::move(begun).value_or(std::nullopt))
        deliveries.push_back({&outbox, std::move(*notification)});
    }
    Send(deliveries);
    for (const Delivery& delivery : deliveries) {
      NoteOutcome(delivery);
      if (auto finished = delivery.outbox->Finish(delivery.status.has_value()); !finished)
        status = finished;
    }
    next_at_ = 0;
    for (const Outbox& outbox : outboxes) {
      if (const Millis at = outbox.next_at(); at != 0 && (next_at_ == 0 || at < next_at_))
        next_at_ = at;
    }
    return status;
  }

  void Send(std::vector<Delivery>& deliveries) {
    if (deliveries.empty()) return;
    asio::io_context context(1);
    for (Delivery& delivery : deliveries)
      asio::co_spawn(context, Deliver(delivery, engine_.clock().Now()), asio::detached);
    while (!context.stopped() && !engine_.stopping())
      context.run_for(std::chrono::milliseconds(100));
  }

  // The URL may hold a secret, so the log has only the name.
  void NoteOutcome(const Delivery& delivery) {
    const std::string& name = delivery.outbox->recipient().name;
    if (!delivery.status) {
      spdlog::warn("notify '{}': {} was not taken, and will be sent again: {}", name,
                   delivery.notification.id, delivery.status.error().message);
    }
    const std::lock_guard lock(mutex_);
    failures_[name] = delivery.status ? 0 : failures_[name] + 1;
  }

  Engine& engine_;
  std::atomic<bool> wanted_ = false;
  std::atomic<bool> reconfigured_ = false;
  std::atomic<bool> grew_ = false;

  std::mutex mutex_;
  std::vector<Recipient> configured_;
  std::map<std::string, std::int64_t> failures_;

  // Of the lane's thread.
  Matters matters_;
  std::vector<Recipient> recipients_;
  std::size_t due_sum_ = 0;
  Millis followed_at_ = 0;
  Millis next_at_ = 0;
};

}  // namespace

const Feature& NotifyFeature() {
  static const Feature kFeature{
      .start = [](Engine& engine) { engine.parts().Make<Notifier>(engine); }};
  return kFeature;
}

void ConfigureNotify(Engine& engine, std::vector<Recipient> recipients) {
  engine.parts().Get<Notifier>().Configure(std::move(recipients));
}

Result<void> EnrolRecipients(Engine& engine) { return engine.parts().Get<Notifier>().Enrol(); }

std::map<std::string, std::int64_t> NotifyFailures(Engine& engine) {
  return engine.parts().Get<Notifier>().Failures();
}

}  // namespace oncelog::service
