#include "tools/cli/output.h"

namespace oncelog::cli {

std::string Shown(json::Value value, std::size_t characters_max) {
  return value.is_string() ? Printable(value.String(), characters_max)
                           : Printable(value.text(), characters_max);
}

std::string Counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void PrintTable(const Rows& rows, std::string_view if_none) {
  if (rows.size() == 1) return fmt::print("{}\n", if_none);
  std::vector<std::size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], Characters(row[i]));
  }
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i)
      line += row[i] + std::string(widths[i] - Characters(row[i]) + 2, ' ');
    fmt::print("{}\n", line.erase(line.find_last_not_of(' ') + 1));
  }
}

int PrintJson(std::string_view text) {
  fmt::print("{}\n", text);
  return 0;
}

void Complain(std::string_view text) { fmt::print(stderr, "oncelog: {}\n", Printable(text)); }

Result<std::string> AwaitPage(Api& api, const std::string& target, Millis within_ms) {
  const Millis deadline = Clock().Steady() + within_ms;
  const auto again = [&](const Error& error, int earlier) {
    if (!client::MayPass(error) || Clock().Steady() >= deadline) return false;
    if (earlier == 0) Complain("waiting for " + api.url());
    client::Sleep(500);
    return true;
  };
  const auto get = [&] {
    const Millis wait_ms = std::clamp<Millis>(deadline - Clock().Steady(), 0, 30'000);
    return api.Get(fmt::format("{}&wait_ms={}", target, wait_ms));
  };
  return client::Retry(get, again);
}

}  // namespace oncelog::cli
