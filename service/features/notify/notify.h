#pragma once

#include <map>

#include "service/engine/feature.h"
#include "service/features/notify/recipient.h"

// Tells people, by webhook, of what needs them.
namespace oncelog::service {

const Feature& NotifyFeature();

// It does not block.
void ConfigureNotify(Engine& engine, std::vector<Recipient> recipients);
// Notes where in the feed each new recipient begins, which otherwise the next round does. It
// blocks.
Result<void> EnrolRecipients(Engine& engine);
// By recipient, how many of this server's tries in a row have failed.
std::map<std::string, std::int64_t> NotifyFailures(Engine& engine);

}  // namespace oncelog::service
