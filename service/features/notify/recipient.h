#pragma once

#include <array>
#include <string>
#include <vector>

#include "base/io/http_client.h"

namespace oncelog::service {

inline constexpr std::array<std::string_view, 4> kMatterTypes = {"doubt", "approval", "alert",
                                                                 "failed"};

// One [notify.NAME] of the configuration.
struct Recipient {
  std::string name;
  std::string url;
  std::string secret;           // The key's bytes.
  std::vector<std::string> on;  // Of kMatterTypes.
  bool with_input = false;
  std::string prefix;  // Of the runs that it hears of.
  std::string console_url;
  std::string ca_file;
  Headers headers;
};

}  // namespace oncelog::service
