#pragma once

#include <array>
#include <cstdint>

namespace oncelog {

using Random128 = std::array<std::uint8_t, 16>;

// From OpenSSL's generator. Thread-safe.
Random128 Random();

}  // namespace oncelog
