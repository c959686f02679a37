#include "service/features/secrets/fingerprints.h"

#include "base/random.h"
#include "service/engine/caller.h"

namespace oncelog::service {
namespace {

// Rabin and Karp's rolling hash. Stored fingerprints depend on it.
constexpr std::uint64_t kRollingBase = 0x9E3779B97F4A7C15;
std::uint64_t Rolled(std::uint64_t sum, char byte) {
  return (sum + static_cast<std::uint8_t>(byte)) * kRollingBase;
}
std::uint16_t TagOf(std::uint64_t sum) { return static_cast<std::uint16_t>(sum >> 48); }

std::string SaltedDigest(std::string_view salt, std::string_view text) {
  return Hex(Hasher().Text(salt).Text(text).Finish());
}

}  // namespace

void WriteFingerprint(json::Writer& out, std::string_view text, std::string_view prefix,
                      const std::vector<std::string>& runs) {
  std::uint64_t sum = 0;
  for (const char byte : text) sum = Rolled(sum, byte);
  const std::string salt = Hex(Random());
  out.Field("bytes", text.size(), "tag", TagOf(sum), "salt", salt);
  out.Field("digest", SaltedDigest(salt, text), "prefix", prefix, "runs", runs);
}

void Fingerprints::Add(json::Value fingerprint) {
  const json::Object given(fingerprint);
  const std::int64_t bytes = given["bytes"].Integer().value_or(0);
  if (bytes <= 0) return;
  const auto tag = static_cast<std::uint16_t>(given["tag"].Integer().value_or(0));
  Print print{given["salt"].String(), given["digest"].String(), given["prefix"].String(), {}};
  for (const json::Value run : given["runs"].Items()) print.runs.push_back(run.String());
  OfLength& alike = by_length_[bytes];
  alike.tags.set(tag);
  alike.prints.emplace(tag, std::move(print));
}

Finder Fingerprints::FinderFor(std::string_view run) const {
  std::vector<Finder> finders;
  for (const auto& [length, alike] : by_length_) {
    const auto counts = [&](const auto& tagged) { return tagged.second.CountsIn(run); };
    if (std::ranges::any_of(alike.prints, counts))
      finders.emplace_back(std::bind_front(&OfLength::Find, &alike, length, run));
  }
  return AllOf(std::move(finders));
}

bool Fingerprints::Print::CountsIn(std::string_view run) const {
  return runs.empty() ? IsWithin(prefix, run) : std::ranges::count(runs, run) > 0;
}

void Fingerprints::OfLength::Find(std::size_t length, std::string_view run, std::string_view text,
                                  std::vector<Secret>& found) const {
  if (length > text.size()) return;
  std::uint64_t sum = 0;
  std::uint64_t weight = 1;  // Of the byte that leaves.
  for (std::size_t end = 1; end <= text.size(); ++end) {
    if (end <= length) weight *= kRollingBase;
    if (end > length) sum -= weight * static_cast<std::uint8_t>(text[end - length - 1]);
    sum = Rolled(sum, text[end - 1]);
    if (end < length || !tags[TagOf(sum)]) continue;
    for (auto [next, past] = prints.equal_range(TagOf(sum)); next != past; ++next) {
      const Print& print = next->second;
      if (print.CountsIn(run) &&
          SaltedDigest(print.salt, text.substr(end - length, length)) == print.digest)
        found.push_back({end - length, end});
    }
  }
}

}  // namespace oncelog::service
