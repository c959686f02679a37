#pragma once

#include "service/engine/exchange.h"
#include "service/features/secrets/finders.h"

// Finds secrets, and keeps them out of imports and sinks. service/admin/redaction.h removes them.
namespace oncelog::service {

const Feature& SecretsFeature();

// What is masked. At first that is credentials.
void ConfigureSecrets(Engine& engine, Finder finder);

// A page of events or rows, or a call, with what is configured masked.
std::string MaskedReply(Engine& engine, std::string_view reply);

}  // namespace oncelog::service
