#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "base/clock.h"

// What models' tokens cost: the configuration's prices, and then the list that the build embeds.
namespace oncelog::prices {

// What is priced. Each from kCacheWrite1h to kOutputImage is a part of one of the first four.
enum Unit : std::uint8_t {
  kInput,
  kOutput,
  kCacheRead,
  kCacheWrite,
  kCacheWrite1h,
  kInputAudio,
  kCacheReadAudio,
  kOutputAudio,
  kOutputImage,
  kWebSearches,
  kUnits
};
struct UnitName {
  std::string_view name;  // In `usage`, the configuration and the table alike.
  Unit whole;             // Itself, unless it is a part.
};
inline constexpr std::array<UnitName, kUnits> kUnitNames = {{{"input", kInput},
                                                             {"output", kOutput},
                                                             {"cache_read", kCacheRead},
                                                             {"cache_write", kCacheWrite},
                                                             {"cache_write_1h", kCacheWrite},
                                                             {"input_audio", kInput},
                                                             {"cache_read_audio", kCacheRead},
                                                             {"output_audio", kOutput},
                                                             {"output_image", kOutput},
                                                             {"web_searches", kWebSearches}}};

// In dollars for a million of each.
using Rates = std::array<double, kUnits>;
// By a model's name, or by the start of one and "*".
using Configured = std::map<std::string, Rates>;

// One response, or one piece of it.
struct Use {
  std::array<std::uint64_t, kUnits> counts = {};
  std::uint64_t earlier_prompt = 0;  // The tokens sent that earlier pieces have counted.
  std::string service_tier = {};     // Such as "batch".
  bool several = false;  // It sums many responses, so its size does not tell of a long prompt.
};

// Thread-safe.
class Prices {
 public:
  explicit Prices(Configured configured = {});

  // In dollars, at that time. Nothing if the model has no price.
  std::optional<double> Cost(std::string_view model, const Use& use, Millis at) const;
  // Changes whenever any price may have.
  const std::string& version() const { return version_; }

 private:
  const Rates* FindConfigured(std::string_view model) const;
  std::string_view FindListed(std::string_view model) const;

  const Configured configured_;
  std::string version_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::string_view, std::less<>> found_;
};

// The prices in force, which a reload replaces. Thread-safe.
class LivePrices {
 public:
  std::shared_ptr<const Prices> Get() const {
    const std::lock_guard lock(mutex_);
    return prices_;
  }
  void Set(Configured configured) {
    auto next = std::make_shared<const Prices>(std::move(configured));
    const std::lock_guard lock(mutex_);
    prices_ = std::move(next);
  }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const Prices> prices_ = std::make_shared<const Prices>();
};

}  // namespace oncelog::prices
