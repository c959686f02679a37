#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/limits.h"
#include "base/result.h"

namespace oncelog::service {

// A request's parameters. After the first fault status() names the parameter, so a caller
// reads all that it needs and checks once. A parameter with an empty value is absent.
class Query {
 public:
  using Parameters = std::vector<std::pair<std::string, std::string>>;
  explicit Query(Parameters parameters = {}) : parameters_(std::move(parameters)) {}

  void AllowOnly(const std::vector<std::string_view>& names);
  std::vector<std::string> All(std::string_view name) const;
  std::string Text(std::string_view name);
  std::string Word(std::string_view name, const std::vector<std::string_view>& words);
  std::optional<std::uint64_t> Count(std::string_view name, std::uint64_t min = 0,
                                     std::uint64_t max = kIntegerMax);
  std::size_t Limit(std::size_t otherwise = kPageItemsDefault) {
    return Count("limit", 1, kPageItemsMax).value_or(otherwise);
  }
  // For the pages whose cursor may be longer than an id.
  std::string Cursor() const { return All("cursor").empty() ? "" : All("cursor").back(); }
  // RFC 3339, or a date, which stands for its start in UTC.
  std::optional<Millis> Time(std::string_view name);
  // Each `label`, as NAME:VALUE.
  std::vector<std::string> Labels();
  bool Flag(std::string_view name, bool otherwise = false);
  void Refuse(std::string_view name, std::string_view problem);

  const Result<void>& status() const { return status_; }

 private:
  Parameters parameters_;
  Result<void> status_;
};

}  // namespace oncelog::service
