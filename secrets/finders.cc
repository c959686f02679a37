#include "secrets/finders.h"

#include <rapidjson/stringbuffer.h>
#include <re2/re2.h>
#include <re2/set.h>

#include <deque>

#include "base/json_writer.h"
#include "projector/redaction.h"

namespace oncelog {
namespace {

// Group 1 is the secret. A '%' stands for the start of a word, also after an escape or a terminal's
// colour code. Base64 has none within it.
constexpr auto kCredentials = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"private_key",
     R"(-----BEGIN[A-Z ]* PRIVATE KEY[A-Z ]*-----((?:-?[^-])*[A-Za-z0-9+/]{40}(?:-?[^-])*)-?-----END)"},
    {"private_key",
     R"(-----BEGIN[A-Z ]* PRIVATE KEY[A-Z ]*-----((?:(?:\s|\\n)+-?[A-Za-z0-9+/=]{40,})+))"},
    {"anthropic", R"(%(sk-ant-[\w-]{20,}))"},
    {"openrouter", R"(%(sk-or-v1-[\w-]{20,}))"},
    {"openai", R"(%(sk-(?:proj|svcacct|admin)-[\w-]{20,}|sk-[A-Za-z0-9]{20,}))"},
    {"stripe", R"(%([sr]k_(?:live|test)_[A-Za-z0-9]{16,}))"},
    {"webhook_secret", R"(%(whsec_[A-Za-z0-9+/=]{24,}))"},
    {"github", R"(%(gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}))"},
    {"gitlab", R"(%(glpat-[\w-]{20,}))"},
    {"slack", R"(%((?:xox[a-z]|xapp)-\d[\w-]{16,}))"},
    {"slack", R"(hooks\.slack\.com/services/(T\w+/B\w+/\w{16,}))"},
    {"google", R"(%(AIza[\w-]{35})(?:[^\w+/-]|$))"},
    {"google", R"(%(ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}))"},
    {"aws", R"(%((?:AKIA|ASIA)[A-Z0-9]{16})(?:[^\w+-]|$))"},
    {"aws", R"((?i:secret_?access_?key)\W{1,8}([A-Za-z0-9+/]{40}))"},
    {"sendgrid", R"(%(SG\.[\w-]{16,}\.[\w-]{16,}))"},
    {"huggingface", R"(%(hf_[A-Za-z0-9]{30,}))"},
    {"npm", R"(%(npm_[A-Za-z0-9]{30,}))"},
    {"pypi", R"(%(pypi-Ag[\w-]{30,}))"},
    {"groq", R"(%(gsk_[A-Za-z0-9]{30,}))"},
    {"xai", R"(%(xai-[A-Za-z0-9]{30,}))"},
    {"oncelog", R"(%(oncelog_[0-9a-f]{64}))"},
    {"jwt", R"(%(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}))"},
    {"url_password", R"(://[\w.~+-]*:([^\s/@"'`\\$<{*\[]{3,})@\w)"},
    {"authorization", R"((?i:authorization\W{1,8}(?:bearer|basic)) ([\w.~+/=-]{20,}))"},
});

re2::StringPiece PieceOf(std::string_view text) { return {text.data(), text.size()}; }

RE2::Options QuietOptions() {
  RE2::Options options;
  options.set_log_errors(false);
  return options;
}

void FindAll(const RE2& pattern, int group, std::string_view kind, std::string_view text,
             std::vector<Secret>& found) {
  std::array<re2::StringPiece, 2> match;
  for (std::size_t from = 0;
       from < text.size() &&
       pattern.Match(PieceOf(text), from, text.size(), RE2::UNANCHORED, match.data(), group + 1);) {
    const auto begin = static_cast<std::size_t>(match.at(group).data() - text.data());
    const std::size_t end = begin + match.at(group).size();
    if (end > begin) found.push_back({begin, end, kind});
    from = std::max(end, begin + 1);
  }
}

class Credentials {
 public:
  Credentials() {
    for (const auto& [kind, written] : kCredentials) {
      std::string pattern(written);
      if (pattern.starts_with('%')) pattern.replace(0, 1, R"((?:^|[^\w-]|\\[nrt]|\[[\d;]*[mK])-?)");
      ONCELOG_ASSERT(each_.emplace_back(pattern, QuietOptions()).ok());
      ONCELOG_ASSERT(all_.Add(pattern, nullptr) >= 0);
    }
    ONCELOG_ASSERT(all_.Compile());
  }

  void Find(std::string_view text, std::vector<Secret>& found) const {
    std::vector<int> matching;
    RE2::Set::ErrorInfo error{};
    if (!all_.Match(PieceOf(text), &matching, &error) && error.kind == RE2::Set::kNoError) return;
    for (std::size_t i = 0; i < each_.size(); ++i) {
      if (matching.empty() || std::ranges::count(matching, static_cast<int>(i)) > 0)
        FindAll(each_[i], 1, kCredentials.at(i).first, text, found);
    }
  }

 private:
  std::deque<RE2> each_;
  RE2::Set all_{QuietOptions(), RE2::UNANCHORED};  // One pass tells which are worth their own.
};

bool LiesInMark(std::string_view text, const Secret& secret) {
  const std::size_t size = projector::kRedactedMark.size();
  const std::size_t from = secret.end - std::min(secret.end, size);
  return from <= secret.begin &&
         text.substr(from, secret.begin - from + size).find(projector::kRedactedMark) !=
             std::string_view::npos;
}

}  // namespace

const Finder& CredentialFinder() {
  static const Finder kFinder = [](std::string_view text, std::vector<Secret>& found) {
    static const Credentials kAll;
    kAll.Find(text, found);
  };
  return kFinder;
}

Result<Finder> PatternFinder(const std::string& pattern) {
  const auto compiled = std::make_shared<const RE2>(pattern, QuietOptions());
  if (!compiled->ok())
    return Fail(Code::kInvalid, "is no pattern that RE2 takes: {}", compiled->error());
  if (RE2::FullMatch("", *compiled)) return Fail(Code::kInvalid, "must not match an empty text");
  return Finder([compiled](std::string_view text, std::vector<Secret>& found) {
    FindAll(*compiled, 0, "pattern", text, found);
  });
}

std::set<std::string> SpellingsOf(const std::string& text) {
  rapidjson::StringBuffer ascii;
  rapidjson::Writer<rapidjson::StringBuffer, rapidjson::UTF8<>, rapidjson::ASCII<>>(ascii).String(
      json::WithoutSurrogates(text).c_str());
  std::string lower = ascii.GetString();
  for (std::size_t at = 0; (at = lower.find('\\', at)) != std::string::npos; at += 2) {
    for (std::size_t digit = at + 2; lower[at + 1] == 'u' && digit < at + 6; ++digit)
      lower[digit] = static_cast<char>(std::tolower(lower[digit]));
  }
  std::set<std::string> spellings = {text};
  for (const std::string& quoted : {json::Quoted(text), std::string(ascii.GetString()), lower}) {
    std::string inside = quoted.substr(1, quoted.size() - 2);
    if (inside.size() < text.size()) continue;
    spellings.insert(inside);
    RE2::GlobalReplace(&inside, "/", R"(\\/)");
    spellings.insert(inside);
  }
  return spellings;
}

Finder TextFinder(const std::string& text) {
  return [spellings = SpellingsOf(text)](std::string_view within, std::vector<Secret>& found) {
    for (const std::string& spelling : spellings) {
      const char* const end = within.data() + within.size();
      // Unlike find, memmem is linear.
      for (const char* at = within.data();
           at != end && (at = static_cast<const char*>(
                             memmem(at, end - at, spelling.data(), spelling.size()))) != nullptr;
           at += spelling.size()) {
        const auto begin = static_cast<std::size_t>(at - within.data());
        found.push_back({begin, begin + spelling.size()});
      }
    }
  };
}

Finder AllOf(std::vector<Finder> finders) {
  std::erase(finders, nullptr);
  if (finders.empty()) return nullptr;
  return [finders = std::move(finders)](std::string_view text, std::vector<Secret>& found) {
    for (const Finder& finder : finders) finder(text, found);
  };
}

std::vector<Secret> SecretsIn(std::string_view text, const Finder& finder) {
  std::vector<Secret> found;
  finder(text, found);
  std::ranges::stable_sort(found, {}, &Secret::begin);
  std::vector<Secret> joined;
  for (const Secret& secret : found) {
    if (LiesInMark(text, secret)) continue;
    if (joined.empty() || secret.begin >= joined.back().end) joined.push_back(secret);
    joined.back().end = std::max(joined.back().end, secret.end);
  }
  return joined;
}

}  // namespace oncelog
