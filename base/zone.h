#pragma once

#include <cctz/time_zone.h>

#include <optional>
#include <string>

#include "base/clock.h"

namespace oncelog {

using Zone = cctz::time_zone;

// By its name in the system's database, such as Europe/Paris.
std::optional<Zone> ZoneNamed(const std::string& name);
// That, or by its offset, such as +05:30.
std::optional<Zone> ParseZone(const std::string& text);
// This process's zone, as ParseZone reads it. Empty for UTC.
std::string LocalZone();

// The day that it is there, counted from 1970-01-01.
std::int64_t DayIn(const Zone& zone, Millis time);
// The first moment of such a day.
Millis StartOfDay(const Zone& zone, std::int64_t day);

}  // namespace oncelog
