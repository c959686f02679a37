#pragma once

#include "service/features/notify/message.h"

namespace oncelog::service {

// How long a recipient has to take a notification.
inline constexpr Millis kDeliveryMs = 15'000;

// One recipient's entries in the store: which matters it has been told, and the one notification
// that is on its way. That is stored before it is sent, so every try has the same id. The entries
// hold only hashes and cursors. Each change is a swap, so servers take turns. All of it blocks.
class Outbox {
 public:
  // Both must outlive it.
  Outbox(Engine& engine, const Recipient& recipient) : engine_(engine), recipient_(recipient) {}

  // Reads the entries, and enrols a recipient that is new.
  Result<void> Load();
  // What to send now, if anything. `standing` must have been refreshed since Load.
  Result<std::optional<Notification>> Begin(const std::vector<const Matter*>& standing);
  Result<void> Finish(bool delivered);

  // When there may be more to do though nothing has changed, or 0.
  Millis next_at() const { return next_at_; }
  const Recipient& recipient() const { return recipient_; }

 private:
  struct Record {
    std::string cursor;   // The failed runs up to here have been told. Empty: none are wanted.
    std::string pending;  // The id of the notification on its way,
    std::string through;  // and the cursor that it will have told.
    Millis until = 0;     // Nothing is sent earlier.
    Millis retry_ms = 0;
    Millis spent_at = 0;  // The allowance for single notifications has grown from none since then.
    Millis pause_ms = 0;  // After a digest.
  };
  struct Failed {
    std::vector<Matter> matters;
    std::vector<std::string> cursors;  // Just past each.
    std::string end;
  };

  bool Wants(const Matter& matter) const;
  std::string MarkKey(std::string_view id) const {
    return Key(index::kNotified, recipient_.name, id);
  }
  Result<Failed> ReadFailed();
  // Makes the next notification of what waits, and leaves in `waiting` what it tells.
  void Gather(std::vector<Matter>& waiting, const Failed& failed, Millis now);
  Result<void> Save();

  Engine& engine_;
  const Recipient& recipient_;
  std::optional<std::string> stored_;
  Record record_;
  std::map<std::string, std::string> marks_;  // By matter, the notification that tells it.
  std::vector<log::Entry> changes_;
  Millis next_at_ = 0;
};

}  // namespace oncelog::service
