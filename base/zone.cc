#include "base/zone.h"

#include <fmt/format.h>

#include <ctime>
#include <filesystem>

namespace oncelog {

std::optional<Zone> ZoneNamed(const std::string& name) {
  // cctz would also open a path, or take the machine's own zone.
  const bool named = std::isupper(static_cast<unsigned char>(name[0])) != 0 &&
                     name.find_first_of(".:") == std::string::npos;
  Zone zone;
  return named && cctz::load_time_zone(name, &zone) ? std::optional(zone) : std::nullopt;
}

std::optional<Zone> ParseZone(const std::string& text) {
  if (!text.starts_with('+') && !text.starts_with('-')) return ZoneNamed(text);
  const std::optional<Millis> midnight = ParseTime("1970-01-01T00:00:00" + text);
  if (!midnight) return std::nullopt;
  return cctz::fixed_time_zone(std::chrono::seconds(-*midnight / 1000));
}

std::string LocalZone() {
  const char* given = std::getenv("TZ");  // NOLINT(concurrency-mt-unsafe): nothing sets it.
  std::string name = given != nullptr ? given : "/etc/localtime";
  if (name.starts_with(':')) name.erase(0, 1);
  std::error_code no_link;
  if (const auto target = std::filesystem::read_symlink(name, no_link); !no_link) name = target;
  constexpr std::string_view kFolder = "zoneinfo/";
  if (const std::size_t at = name.rfind(kFolder); at != std::string::npos)
    name.erase(0, at + kFolder.size());
  if (name == "UTC" || name == "Etc/UTC") return "";
  if (ZoneNamed(name)) return name;
  // A rule such as JST-9, or a copied file, has no name. Its present offset stands for it.
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  const std::int64_t minutes = std::abs(local.tm_gmtoff) / 60;
  if (minutes == 0) return "";
  return fmt::format("{}{:02}:{:02}", local.tm_gmtoff < 0 ? '-' : '+', minutes / 60, minutes % 60);
}

std::int64_t DayIn(const Zone& zone, Millis time) {
  const cctz::time_point<std::chrono::milliseconds> point{std::chrono::milliseconds(time)};
  return cctz::civil_day(cctz::convert(point, zone)) - cctz::civil_day();
}

Millis StartOfDay(const Zone& zone, std::int64_t day) {
  return 1000 * cctz::convert(cctz::civil_second(cctz::civil_day() + day), zone)
                    .time_since_epoch()
                    .count();
}

}  // namespace oncelog
