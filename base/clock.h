#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace oncelog {

using Millis = std::int64_t;

// The system's clocks. Tests override them to step time. Thread-safe.
class Clock {
 public:
  virtual ~Clock() = default;
  // Since 1970, UTC. It can jump; it only dates events.
  virtual Millis Now() const;
  // Since some moment. It never jumps, so deadlines use it.
  virtual Millis Steady() const;
};

// RFC 3339, UTC, with milliseconds.
std::string FormatTime(Millis time);
// Reads just what FormatTime writes.
std::optional<Millis> ParseTime(const std::string& text);

}  // namespace oncelog
