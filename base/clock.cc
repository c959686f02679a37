#include "base/clock.h"

#include <cctz/time_zone.h>
#include <fmt/compile.h>

#include <algorithm>
#include <chrono>

namespace oncelog {

using std::chrono::milliseconds;

Millis Clock::Now() const {
  return duration_cast<milliseconds>(std::chrono::system_clock::now().time_since_epoch()).count();
}

Millis Clock::Steady() const {
  return duration_cast<milliseconds>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void BorrowedClock::Correct(Millis told, Millis asked, Millis answered) {
  offset_ = std::clamp<Millis>(offset_, told - answered - 1, told - asked + 1);
}

std::string FormatTime(Millis time) {
  // The years 0 to 9999. A damaged event can hold any number.
  time = std::clamp<Millis>(time, -62'167'219'200'000, 253'402'300'799'999);
  const std::chrono::sys_time<milliseconds> point{milliseconds(time)};
  const auto midnight = floor<std::chrono::days>(point);
  const std::chrono::year_month_day date(midnight);
  const std::chrono::hh_mm_ss clock(point - midnight);
  return fmt::format(FMT_COMPILE("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z"), int(date.year()),
                     unsigned(date.month()), unsigned(date.day()), clock.hours().count(),
                     clock.minutes().count(), clock.seconds().count(), clock.subseconds().count());
}

std::optional<Millis> ParseTime(const std::string& text) {
  cctz::time_point<milliseconds> point;
  if (!cctz::parse("%E4Y-%m-%dT%H:%M:%E*S%Ez", text, cctz::utc_time_zone(), &point))
    return std::nullopt;
  return point.time_since_epoch().count();
}

}  // namespace oncelog
