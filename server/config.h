#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/limits.h"
#include "base/result.h"
#include "recovery/tools.h"

namespace oncelog::server {

inline constexpr std::string_view kInMemory = ":memory:";

// docs/configuration.md explains each.
struct Config {
  std::string data = "./oncelog-data";
  std::string listen = "127.0.0.1:7447";
  std::size_t run_cache_bytes = 128 * kMiB;
  std::size_t block_cache_bytes = 128 * kMiB;
  std::size_t request_bytes = 256 * kMiB;
  std::size_t max_connections = 10'000;
  recovery::Tools tools;
};

// kInvalid names the file and the line. Paths in the file are relative to its directory.
Result<Config> LoadConfig(const std::filesystem::path& file);

}  // namespace oncelog::server
