#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>
#include <thread>

#include "base/limits.h"
#include "base/result.h"
#include "prices/prices.h"
#include "recovery/tools.h"
#include "secrets/finders.h"
#include "server/access.h"
#include "server/tls.h"
#include "service/admin/retention.h"
#include "service/features/notify/recipient.h"

namespace oncelog::server {

inline constexpr std::string_view kInMemory = ":memory:";

// docs/reference/configuration.md explains each.
struct Config {
  std::string data = "./oncelog-data";
  std::string postgres;  // A URL. It wins over `data`.
  std::string listen = "127.0.0.1:7447";
  std::size_t run_cache_bytes = 128 * kMiB;
  std::size_t block_cache_bytes = 128 * kMiB;
  std::size_t request_bytes = 512 * kMiB;
  std::size_t max_connections = 10'000;
  std::size_t network_threads = std::clamp(std::thread::hardware_concurrency() / 2, 1U, 8U);
  bool search = true;
  std::string search_directory;
  recovery::Tools tools;
  Finder secrets = CredentialFinder();
  Tokens tokens;
  Tls tls;
  service::Retention retention;
  std::vector<service::Recipient> recipients;
  prices::Configured prices;
  std::filesystem::path file;  // Where this came from, if anywhere.
};

// kInvalid names the file and the line. Paths in the file are relative to its directory.
Result<Config> LoadConfig(const std::filesystem::path& file);

// The table that admits the holder of `token` as that caller.
std::string TokenConfig(std::string_view token, const service::Caller& caller);

}  // namespace oncelog::server
