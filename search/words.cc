#include "search/words.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <deque>
#include <set>
#include <utility>

#include "base/json_tokens.h"
#include "base/text.h"
#include "projector/transcript/transcript.h"

namespace oncelog::search {
namespace {

// What is longer is base64 or the like, and its start finds it.
constexpr std::size_t kWordBytesMax = 64;

using Ranges = std::initializer_list<std::pair<int, int>>;

bool IsIn(int character, Ranges ranges) {
  return std::ranges::any_of(
      ranges, [&](auto range) { return character >= range.first && character <= range.second; });
}

enum class Role : std::uint8_t { kGap, kLetter, kAlone, kJoining, kIgnored };

Role RoleOf(int character) {
  const std::string_view category = utf8proc_category_string(character);
  // Accents, and the vowel marks that Hebrew and Arabic mostly leave out.
  if (category == "Mn" && IsIn(character, {{0x300, 0x36F}, {0x591, 0x5C7}, {0x64B, 0x65F}}))
    return Role::kIgnored;
  // The rest of a Hangul syllable, and the marks that voice kana.
  if (IsIn(character, {{0x1160, 0x11FF}, {0x3099, 0x309A}})) return Role::kJoining;
  if (character == 0xFFFD) return Role::kGap;  // It stands for bad bytes, or half a pair.
  if (category == "So" || category == "Cn") return Role::kAlone;
  if (category[0] != 'L' && category[0] != 'N' && category[0] != 'M') return Role::kGap;
  // Thai and Lao; Myanmar; Hangul; Khmer; kana and Han.
  const Ranges unspaced = {{0xE00, 0xEFF},   {0x1000, 0x109F}, {0x1100, 0x11FF},  {0x1780, 0x17FF},
                           {0x2E80, 0x9FFF}, {0xF900, 0xFAFF}, {0x20000, 0x3FFFF}};
  return IsIn(character, unspaced) ? Role::kAlone : Role::kLetter;
}

// Of a terminal's control sequence, such as the colours in a tool's output. 0 if none begins here.
std::size_t ControlSequenceLength(std::string_view text) {
  if (!text.starts_with("\x1B[")) return 0;
  const std::size_t last = text.find_first_not_of("0123456789;:?", 2);
  return last < text.size() && text[last] >= '@' && text[last] <= '~' ? last + 1 : 0;
}

// Visits each folded word and the byte at which it begins, until `visit` returns false.
template <class Visit>
void ForEachWord(std::string_view text, Visit visit) {
  constexpr auto kFolding =
      utf8proc_option_t(UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
  constexpr int kDotlessI = 0x131;  // Its capital is I.
  std::string word;
  std::size_t begin = 0;
  std::size_t at = 0;
  bool more = true;
  bool alone = false;  // The word takes no more letters.
  const auto end_word = [&] {
    if (!word.empty() && more) more = visit(word, begin);
    word.clear();
  };
  const auto add = [&](std::string_view bytes, Role role) {
    if (role != Role::kJoining && (std::exchange(alone, role == Role::kAlone) || alone)) end_word();
    if (word.empty()) begin = at;
    if (word.size() < kWordBytesMax) word += bytes;
  };
  for (utf8proc_ssize_t length = 1; at < text.size() && more;
       at += std::max<utf8proc_ssize_t>(length, 1)) {
    const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data() + at);
    length = ControlSequenceLength(text.substr(at));
    if (length > 0) continue;
    if (*bytes < 0x80) {
      const char lower = static_cast<char>(std::tolower(*bytes));
      std::isalnum(*bytes) != 0 ? add({&lower, 1}, Role::kLetter) : end_word();
      continue;
    }
    utf8proc_int32_t character = 0;
    length = utf8proc_iterate(bytes, std::ssize(text) - at, &character);
    std::array<utf8proc_int32_t, 32> folded{};
    const auto count = utf8proc_decompose_char(length > 0 ? character : ' ', folded.data(),
                                               folded.size(), kFolding, nullptr);
    // A sign that folds to letters, as the trade mark's does, is no part of the word before it.
    if (count > 0 && length > 0 && RoleOf(character) == Role::kAlone &&
        RoleOf(folded[0]) == Role::kLetter)
      end_word();
    for (int i = 0; i < count; ++i) {
      const Role role = RoleOf(folded.at(i));
      std::array<utf8proc_uint8_t, 4> encoded{};
      const std::size_t size =
          utf8proc_encode_char(folded.at(i) == kDotlessI ? 'i' : folded.at(i), encoded.data());
      if (role == Role::kGap) end_word();
      if (role != Role::kGap && role != Role::kIgnored)
        add({reinterpret_cast<const char*>(encoded.data()), size}, role);
    }
  }
  end_word();
}

// Visits each stretch of the parts of a word such as getApiKey or HTTPServer, folded. `spelled` is
// the text from where the word begins.
template <class Visit>
void ForEachPart(std::string_view word, std::string_view spelled, Visit visit) {
  // With more parts than this, only the shorter stretches count.
  constexpr std::size_t kPartsMax = 6;
  const auto is = [&](int (*kind)(int), std::size_t i) {
    return i < word.size() && i < spelled.size() &&
           kind(static_cast<unsigned char>(spelled[i])) != 0;
  };
  std::vector<std::size_t> cuts;
  bool has_lower = false;
  for (std::size_t i = 0; i < word.size(); ++i) {
    if (!is(isalnum, i)) return;
    has_lower |= is(islower, i);
    if (i > 0 && is(isupper, i) && (!is(isupper, i - 1) || is(islower, i + 1))) cuts.push_back(i);
  }
  // Base64 and random ids change case every few letters.
  if (!has_lower || cuts.empty() || (cuts.size() > 3 && word.size() < 3 * (cuts.size() + 1)))
    return;
  if (word.size() >= kWordBytesMax) return;
  cuts.insert(cuts.begin(), 0);
  cuts.push_back(word.size());
  for (std::size_t first = 0; first < cuts.size(); ++first) {
    for (std::size_t end = first + 1; end < cuts.size() && end - first <= kPartsMax; ++end) {
      const std::size_t size = cuts[end] - cuts[first];
      if (size > 1 && size < word.size()) visit(word.substr(cuts[first], size));
    }
  }
}

constexpr std::size_t kHashStartMin = 6;

bool IsHex(std::string_view word) {
  return word.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

// A longer number is not one, and nor is a word such as "defaced".
bool IsHash(std::string_view word) {
  return IsHex(word) && word.find_first_of("0123456789") != std::string_view::npos &&
         word.find_first_of("abcdef") != std::string_view::npos;
}

bool Ends(const Phrase& phrase, std::string_view word) {
  const bool open = phrase.open_ended || (phrase.may_begin_hash && IsHash(word));
  return open ? word.starts_with(phrase.words.back()) : word == phrase.words.back();
}

// The byte at which the phrase first begins.
std::optional<std::size_t> Locate(std::string_view text, const Phrase& phrase) {
  std::deque<std::pair<std::string, std::size_t>> window;
  std::optional<std::size_t> found;
  ForEachWord(text, [&](const std::string& word, std::size_t begin) {
    window.emplace_back(word, begin);
    if (window.size() > phrase.words.size()) window.pop_front();
    bool ends = Ends(phrase, word);
    if (phrase.words.size() == 1)
      ForEachPart(word, text.substr(begin),
                  [&](std::string_view part) { ends |= Ends(phrase, part); });
    if (!ends || window.size() < phrase.words.size()) return true;
    for (std::size_t i = 0; i + 1 < window.size(); ++i) {
      if (window[i].first != phrase.words[i]) return true;
    }
    found = window.front().second;
    return false;
  });
  return found;
}

// JSON has its escapes undone, also where a string holds it, or "\nword" would hide the word.
void AddText(std::string& text, json::Value value) {
  if (!value) return;
  std::string more = value.is_string() ? value.String() : json::Unescape(value.text());
  const bool nested = value.is_string() && (more.starts_with('{') || more.starts_with('['));
  if (nested && more.find('\\') != std::string::npos && json::Parse(more))
    more = json::Unescape(more);
  text.append(text.empty() ? "" : "\n").append(more);
}

}  // namespace

std::string TextOf(const Event& event) {
  using enum fb::Kind;
  std::string text;
  const fb::Kind kind = event->kind();
  const bool of_call = kind == tool_intent || kind == tool_result || kind == tool_settled ||
                       kind == tool_probe || kind == tool_approval;
  if (!of_call && kind != user_message && kind != model_output && kind != compaction &&
      kind != run_ended)
    return text;
  const json::Object data(event.data());
  if (kind == tool_intent) AddText(text, data["tool"]);
  for (const projector::Block& block :
       projector::BlocksOf(data[kind == compaction ? "summary" : "content"])) {
    if (block.kind == projector::Block::Kind::kText) AddText(text, block.text);
  }
  if (!of_call) return text;
  for (const char* name : {"input", "value", "reason"}) AddText(text, data[name]);
  return text;
}

std::string WordsVersion() { return fmt::format("2, Unicode {}", utf8proc_unicode_version()); }

Words WordsOf(std::string_view text) {
  Words words;
  words.whole.reserve(text.size() + 1);
  std::set<std::string, std::less<>> parts;
  ForEachWord(text, [&](const std::string& word, std::size_t begin) {
    words.whole.append(word) += ' ';
    ForEachPart(word, text.substr(begin), [&](std::string_view part) { parts.emplace(part); });
    return true;
  });
  for (const std::string& part : parts) words.parts.append(part) += ' ';
  return words;
}

std::vector<Phrase> ParseQuery(std::string_view query) {
  std::vector<Phrase> phrases;
  while (!query.empty()) {
    std::size_t end = query.starts_with('"') ? query.find('"', 1) : std::string_view::npos;
    // Whoever types Chinese or Japanese also types its space.
    if (end == std::string_view::npos) {
      end = std::min({query.find_first_of(" \t\r\n"), query.find("\u3000"), query.size()});
    } else {
      end += query.substr(end).starts_with("\"*") ? 2 : 1;
    }
    const std::string_view term = query.substr(0, end);
    query.remove_prefix(std::max<std::size_t>(end, 1));
    Phrase phrase{{}, term.ends_with('*')};
    ForEachWord(term, [&](const std::string& word, std::size_t) {
      phrase.words.push_back(word);
      return true;
    });
    if (phrase.words.empty()) continue;
    const std::string& last = phrase.words.back();
    phrase.may_begin_hash = !phrase.open_ended && last.size() >= kHashStartMin && IsHex(last);
    phrases.push_back(std::move(phrase));
  }
  return phrases;
}

std::string MatchOf(const std::vector<Phrase>& phrases) {
  std::string match;
  // No word holds a quotation mark. The parts are in no order, so only a single word may be one.
  for (const Phrase& phrase : phrases) {
    match += fmt::format("{}{}\"{}\"{}", match.empty() ? "" : " AND ",
                         phrase.words.size() > 1 ? "text:" : "", fmt::join(phrase.words, " "),
                         phrase.open_ended || phrase.may_begin_hash ? "*" : "");
  }
  return match;
}

bool Holds(std::string_view text, const std::vector<Phrase>& phrases) {
  return std::ranges::all_of(phrases, [&](const Phrase& phrase) {
    return !phrase.may_begin_hash || Locate(text, phrase);
  });
}

std::string Snippet(std::string_view text, const std::vector<Phrase>& phrases) {
  constexpr int kBefore = 60;
  constexpr int kCharacters = 200;
  const auto size = [](const Phrase& phrase) {
    return fmt::formatted_size("{}", fmt::join(phrase.words, " "));
  };
  std::size_t begin =
      phrases.empty() ? 0 : Locate(text, *std::ranges::max_element(phrases, {}, size)).value_or(0);
  for (int count = 0; begin > 0 && count < kBefore;)
    count += BeginsCharacter(text[--begin]) ? 1 : 0;
  std::string snippet = begin > 0 ? "…" : "";
  for (int count = 0; begin < text.size(); ++begin) {
    const bool space = std::string_view(" \t\r\n").find(text[begin]) != std::string_view::npos;
    if (space && (snippet.empty() || snippet.back() == ' ')) continue;
    if (BeginsCharacter(text[begin]) && ++count > kCharacters) break;
    snippet += space ? ' ' : text[begin];
  }
  if (snippet.ends_with(' ')) snippet.pop_back();
  return json::WithoutSurrogates(begin < text.size() ? snippet + "…" : snippet);
}

}  // namespace oncelog::search
