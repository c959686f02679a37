#include "service/features/triggers/schedule.h"

#include <cctz/time_zone.h>
#include <array>
#include <bitset>
#include <boost/algorithm/string.hpp>
#include <map>
#include "base/text.h"
#include "base/zone.h"

namespace oncelog::service {
namespace {

constexpr Millis kEveryMsMin = 10;

using Values = std::bitset<60>;

struct Column {
  std::string_view name;
  std::uint64_t min;
  std::uint64_t max;
  std::string_view words = {};  // Each of three letters and a space, from `min` on.
};

constexpr auto kColumns =
    std::to_array<Column>({{"minute", 0, 59},
                           {"hour", 0, 23},
                           {"day", 1, 31},
                           {"month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"},
                           {"weekday", 0, 7, "sun mon tue wed thu fri sat"}});

std::optional<std::uint64_t> CronValue(std::string_view text, const Column& column) {
  const std::size_t word = text.size() == 3 ? column.words.find(text) : std::string_view::npos;
  const std::optional<std::uint64_t> value =
      word != std::string_view::npos ? column.min + word / 4 : ParseCount(text);
  return value >= column.min && value <= column.max ? value : std::nullopt;
}

// `*`, `5` or `1-5`, with or without a step such as `/2`.
bool AddItem(std::string_view item, const Column& column, Values& values) {
  const std::size_t slash = item.find('/');
  const bool stepped = slash != std::string_view::npos;
  const std::uint64_t step = stepped ? ParseCount(item.substr(slash + 1)).value_or(0) : 1;
  const std::string_view range = item.substr(0, slash);
  const std::size_t dash = range.find('-');
  const auto first = range == "*" ? column.min : CronValue(range.substr(0, dash), column);
  auto last = range == "*" || stepped ? column.max : first;
  if (dash != std::string_view::npos) last = CronValue(range.substr(dash + 1), column);
  if (column.name == "weekday" && last == 0 && first > 0) last = 7;  // As in fri-sun.
  if (!first || !last || *first > *last || step == 0 || step > column.max + 1) return false;
  for (std::uint64_t value = *first; value <= *last; value += step) values.set(value);
  return true;
}

}  // namespace

struct Schedule::Cron {
  bool Parse(Fields& fields, std::string line) {
    static const std::map<std::string, std::string> kShort = {{"@hourly", "0 * * * *"},
                                                              {"@daily", "0 0 * * *"},
                                                              {"@weekly", "0 0 * * 0"},
                                                              {"@monthly", "0 0 1 * *"},
                                                              {"@yearly", "0 0 1 1 *"}};
    boost::to_lower(line, std::locale::classic());
    boost::trim(line);
    if (kShort.contains(line)) line = kShort.at(line);
    std::vector<std::string> words;
    boost::split(words, line, boost::is_space(), boost::token_compress_on);
    if (words.size() != kColumns.size()) {
      fields.Refuse("cron",
                    fmt::format("'{}' must have five fields: minute, hour, day, month and weekday",
                                Printable(line, 100)));
      return false;
    }
    for (std::size_t i = 0; i < words.size(); ++i) {
      std::vector<std::string> items;
      for (const std::string& item : boost::split(items, words[i], boost::is_any_of(","))) {
        if (AddItem(item, kColumns.at(i), allowed.at(i))) continue;
        fields.Refuse(
            "cron", fmt::format("has the {} '{}', which is no number from {} to {}, range or step",
                                kColumns.at(i).name, Printable(item, 40), kColumns.at(i).min,
                                kColumns.at(i).max));
        return false;
      }
    }
    either_day = !words[2].starts_with('*') && !words[4].starts_with('*');
    return true;
  }

  bool Allows(cctz::civil_day day) const {
    const int weekday = static_cast<int>(cctz::get_weekday(day)) + 1;  // Sunday is 7, and 0.
    const bool in_month = allowed[2][day.day()];
    const bool in_week = allowed[4][weekday] || allowed[4][weekday % 7];
    return allowed[3][day.month()] && (either_day ? in_month || in_week : in_month && in_week);
  }

  Millis After(Millis time) const {
    const cctz::time_point<cctz::seconds> after{
        floor<cctz::seconds>(std::chrono::milliseconds(time))};
    cctz::civil_minute minute = cctz::civil_minute(cctz::convert(after, zone)) + 1;
    // No line waits longer than a 29 February on one weekday does.
    for (const cctz::year_t end = minute.year() + 41; minute.year() < end;) {
      if (!Allows(cctz::civil_day(minute))) {
        minute = cctz::civil_day(minute) + 1;
      } else if (!allowed[1][minute.hour()]) {
        minute = cctz::civil_hour(minute) + 1;
      } else {
        // cctz takes a skipped time to the change, and a repeated one to its first occurrence.
        const auto due =
            allowed[0][minute.minute()] ? cctz::convert(cctz::civil_second(minute), zone) : after;
        if (due > after) return due.time_since_epoch().count() * 1000;
        ++minute;
      }
    }
    return 0;
  }

  std::array<Values, kColumns.size()> allowed;
  bool either_day = false;
  cctz::time_zone zone;
};

Schedule::Schedule(Fields& fields, Millis began)
    : began_(began), every_ms_(fields.Duration("every_ms", kEveryMsMin)), at_(fields.Time("at")) {
  const std::string line = fields.Text("cron", Fields::kOptional, kKiB);
  const std::string zone = fields.Id("tz");
  if (line.empty()) {
    if (!zone.empty()) fields.Refuse("tz", "goes only with cron");
    return;
  }
  auto cron = std::make_unique<Cron>();
  if (const std::optional<Zone> named = ZoneNamed(zone)) {
    cron->zone = *named;
  } else if (!zone.empty()) {
    fields.Refuse(
        "tz",
        fmt::format("'{}' is no time zone that this server knows; name one such as Europe/Paris",
                    zone));
  }
  if (!cron->Parse(fields, line)) return;
  if (cron->After(began) == 0)
    fields.Refuse("cron", fmt::format("'{}' names no day that there is", Printable(line, 100)));
  cron_ = std::move(cron);
}

Schedule::~Schedule() = default;

Millis Schedule::After(Millis time) const {
  if (cron_) return cron_->After(time);
  if (every_ms_) {
    // A clock that was ahead may have dated the beginning.
    const bool early = time < began_ - kClockSkewMsMax;
    if (early) return time + 1 + (began_ - time - 1) % *every_ms_;
    return began_ + (std::max<Millis>(time - began_, 0) / *every_ms_ + 1) * *every_ms_;
  }
  return at_ > time ? at_.value_or(0) : 0;
}

}  // namespace oncelog::service
