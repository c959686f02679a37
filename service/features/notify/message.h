#pragma once

#include "service/features/notify/matters.h"
#include "service/features/notify/recipient.h"

// A notification's body and headers. docs/reference/notify.md has the shapes.
namespace oncelog::service {

struct Notification {
  std::string id;
  std::string body;
};

// Of one matter if it has that matter's id, and else a digest. It may read the matters' runs.
Notification Compose(Engine& engine, const Recipient& recipient, const std::string& id,
                     const std::vector<Matter>& matters);

// The recipient's own, and those of Standard Webhooks.
Headers SignedHeaders(const Recipient& recipient, const Notification& notification, Millis now);

}  // namespace oncelog::service
