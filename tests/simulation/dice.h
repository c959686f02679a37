#pragma once

#include <cstddef>
#include <cstdint>
#include <random>

namespace oncelog::test {

// The same throws from the same seed, with any standard library.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : random_(seed) {}
  std::size_t Below(std::size_t bound) { return random_() % bound; }
  bool OneIn(std::size_t count) { return Below(count) == 0; }
  Dice Split() { return Dice(random_()); }

 private:
  std::mt19937_64 random_;
};

}  // namespace oncelog::test
