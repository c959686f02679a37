#pragma once

#include <filesystem>

#include "prices/prices.h"
#include "service/admin/retention.h"
#include "service/engine/engine.h"
#include "service/features/notify/notify.h"
#include "service/features/secrets/secrets.h"

namespace oncelog::server {

// All that this server is made of, in the order in which their hooks run.
service::Features AllFeatures();

struct AppOptions {
  service::Retention retention = {};
  bool search = false;
  // Empty for a temporary file. The index there is deleted if there is no search.
  std::filesystem::path index_directory = {};
  std::vector<service::Recipient> recipients = {};
  prices::Configured prices = {};
  Finder secrets = CredentialFinder();
};
// An engine with all features, ready to serve.
Result<std::unique_ptr<service::Engine>> OpenApp(service::Engine::Options options,
                                                 const AppOptions& app);

// The OpenAPI description, which the build embeds.
std::string_view OpenApi();

}  // namespace oncelog::server
