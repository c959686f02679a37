#pragma once

#include <bitset>
#include <map>

#include "base/hash.h"
#include "base/json_writer.h"
#include "secrets/finders.h"

namespace oncelog::service {

// The server's run whose events hold the fingerprints.
inline constexpr const char* kRedactedRun = "oncelog:redacted";

// Writes the members by which a text is known again: its length, 16 bits that find it, and a salted
// hash. It counts in those runs, or else in all with that prefix.
void WriteFingerprint(json::Writer& out, std::string_view text, std::string_view prefix,
                      const std::vector<std::string>& runs);

// The texts that were redacted, without the texts.
class Fingerprints {
 public:
  void Add(json::Value fingerprint);
  // Of those that count in that run, or null. This must outlive it.
  Finder FinderFor(std::string_view run) const;

 private:
  struct Print {
    std::string salt;
    std::string digest;
    std::string prefix;
    std::vector<std::string> runs;

    bool CountsIn(std::string_view run) const;
  };
  struct OfLength {
    std::bitset<1 << 16> tags;
    std::multimap<std::uint16_t, Print> prints;

    void Find(std::size_t length, std::string_view run, std::string_view text,
              std::vector<Secret>& found) const;
  };

  std::map<std::size_t, OfLength> by_length_;
};

}  // namespace oncelog::service
