#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "base/result.h"

// Finding secrets in a text. Each takes time in proportion to the text.
namespace oncelog {

struct Secret {
  std::size_t begin = 0;
  std::size_t end = 0;
  std::string_view kind = {};
};

// Adds what it finds, in any order. Thread-safe.
using Finder = std::function<void(std::string_view text, std::vector<Secret>&)>;

// Only what is hardly ever anything else, since an import loses it for good.
const Finder& CredentialFinder();
// kInvalid says what RE2 finds wrong.
Result<Finder> PatternFinder(const std::string& pattern);
// The text as it is, and as writers of JSON spell it, since a string may hold JSON.
std::set<std::string> SpellingsOf(const std::string& text);
Finder TextFinder(const std::string& text);
// Null if they all are.
Finder AllOf(std::vector<Finder> finders);

// In order, with those that overlap as one.
std::vector<Secret> SecretsIn(std::string_view text, const Finder& finder);

}  // namespace oncelog
