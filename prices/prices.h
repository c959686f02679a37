#pragma once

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

// In dollars for a million tokens.
struct Rates {
  double input = 0;
  double output = 0;
  double cache_read = 0;
  double cache_write = 0;
  double cache_write_1h = 0;
};
// By a model's name, or by the start of one and "*".
using Configured = std::map<std::string, Rates>;

// One response, or one piece of it.
struct Use {
  std::uint64_t input = 0;
  std::uint64_t output = 0;
  std::uint64_t cache_read = 0;
  std::uint64_t cache_write = 0;
  std::uint64_t cache_write_1h = 0;  // The part of `cache_write` that is kept for an hour.
  std::uint64_t earlier_prompt = 0;  // The tokens sent that earlier pieces have counted.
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
