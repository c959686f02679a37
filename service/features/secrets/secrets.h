#pragma once

#include "secrets/finders.h"
#include "service/engine/exchange.h"

// Finds secrets, and keeps them out of imports and sinks. service/admin/redaction.h removes them.
namespace oncelog::service {

const Feature& SecretsFeature();

// What is masked. At first that is credentials.
void ConfigureSecrets(Engine& engine, Finder finder);

}  // namespace oncelog::service
