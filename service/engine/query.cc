#include "service/engine/query.h"

#include <fmt/format.h>

#include "base/text.h"

namespace oncelog::service {

void Query::Refuse(std::string_view name, std::string_view problem) {
  if (!status_) return;
  status_ = Fail(Code::kInvalid, "the query parameter '{}' {}", Printable(name, 100), problem);
}

void Query::AllowOnly(const std::vector<std::string_view>& names) {
  for (const auto& [name, value] : parameters_) {
    if (std::ranges::count(names, name) > 0 || (name.empty() && value.empty())) continue;
    Refuse(name, names.empty()
                     ? "is unknown; this route takes none"
                     : fmt::format("is unknown; this route takes: {}", fmt::join(names, ", ")));
  }
}

std::vector<std::string> Query::All(std::string_view name) const {
  std::vector<std::string> values;
  for (const auto& [given, value] : parameters_) {
    if (given == name && !value.empty()) values.push_back(value);
  }
  return values;
}

std::string Query::Text(std::string_view name) {
  std::vector<std::string> values = All(name);
  if (values.empty()) return {};
  if (values.size() > 1) Refuse(name, "is given twice");
  if (!IsId(values.front())) Refuse(name, fmt::format("must be {}", kIdRule));
  return std::move(values.front());
}

std::string Query::Word(std::string_view name, const std::vector<std::string_view>& words) {
  std::string word = Text(name);
  if (!word.empty() && std::ranges::count(words, word) == 0) {
    Refuse(name, fmt::format("must be one of: {}", fmt::join(words, ", ")));
  }
  return word;
}

bool Query::Flag(std::string_view name, bool otherwise) {
  std::optional<bool> flag;
  for (const auto& [given, value] : parameters_) {
    if (given != name || value.empty()) continue;
    if (flag) Refuse(name, "is given twice");
    flag = value == std::string_view("true");
    if (flag == false && value != std::string_view("false"))
      Refuse(name, "must be one of: true, false");
  }
  return flag.value_or(otherwise);
}

std::optional<Millis> Query::Time(std::string_view name) {
  std::string text = Text(name);
  if (text.empty()) return std::nullopt;
  std::ranges::replace(text, ' ', '+');  // An offset's plus sign that was not encoded.
  const std::optional<Millis> time = ParseTime(text.size() == 10 ? text + "T00:00:00Z" : text);
  if (!time) Refuse(name, fmt::format("{}, or a date", kTimeRule));
  return time;
}

std::vector<std::string> Query::Labels() {
  constexpr std::size_t kFiltersMax = 100;
  std::vector<std::string> labels = All("label");
  if (labels.size() > kFiltersMax)
    Refuse("label", fmt::format("may be given at most {} times", kFiltersMax));
  for (const std::string& label : labels) {
    if (label.find(':') == std::string::npos) Refuse("label", "must be NAME:VALUE");
  }
  return labels;
}

std::optional<std::uint64_t> Query::Count(std::string_view name, std::uint64_t min,
                                          std::uint64_t max) {
  const std::string text = Text(name);
  if (text.empty()) return std::nullopt;
  const std::optional<std::uint64_t> count = ParseCount(text);
  if (count && *count >= min && *count <= max) return count;
  Refuse(name, fmt::format("must be a whole number from {} to {}", min, max));
  return std::nullopt;
}

}  // namespace oncelog::service
