#include "base/text.h"

#include <utf8proc.h>

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <charconv>
#include <memory>

#include "base/json_tokens.h"
#include "base/limits.h"

namespace oncelog {
namespace {

namespace utf = boost::locale::utf;

// Takes one character off the front, or one byte that begins none.
utf::code_point Take(std::string_view& text) {
  const char* next = text.data();
  const utf::code_point point = utf::utf_traits<char>::decode(next, text.data() + text.size());
  text.remove_prefix(utf::is_valid_codepoint(point) ? next - text.data() : 1);
  return point;
}

bool IsControl(utf::code_point point) { return point < 0x20 || (point >= 0x7F && point < 0xA0); }

// These reorder the text around them, and so can disguise a command.
bool IsBidiControl(utf::code_point point) {
  return (point >= 0x202A && point <= 0x202E) || (point >= 0x2066 && point <= 0x2069);
}

// What Python or JavaScript would strip.
bool IsSpace(utf::code_point point) {
  constexpr std::u32string_view kOthers = U"\x85\xA0\u1680\u2028\u2029\u202F\u205F\u3000\uFEFF";
  return (point >= 0x09 && point <= 0x0D) || (point >= 0x1C && point <= 0x20) ||
         (point >= 0x2000 && point <= 0x200A) || kOthers.find(point) != std::u32string_view::npos;
}

}  // namespace

bool IsId(std::string_view text) {
  if (text.empty() || text.size() > kIdBytesMax) return false;
  if (std::all_of(text.begin(), text.end(), [](char byte) { return byte >= ' ' && byte <= '~'; }))
    return true;
  while (!text.empty()) {
    const utf::code_point point = Take(text);
    if (!utf::is_valid_codepoint(point) || IsControl(point)) return false;
  }
  return true;
}

bool IsBlank(std::string_view text) {
  while (!text.empty()) {
    if (!IsSpace(Take(text))) return false;
  }
  return true;
}

std::string Folded(std::string text) {
  text = json::WithoutSurrogates(std::move(text));
  utf8proc_uint8_t* mapped = nullptr;
  const utf8proc_ssize_t size = utf8proc_map(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &mapped,
      utf8proc_option_t(UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE));
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owned(mapped, std::free);
  std::string folded;
  bool after_digit = false;
  bool gap = false;
  for (std::string_view rest(reinterpret_cast<char*>(mapped), size > 0 ? size : 0);
       !rest.empty();) {
    const char* const from = rest.data();
    const auto character = static_cast<utf8proc_int32_t>(Take(rest));
    const std::string_view category = utf8proc_category_string(character);
    if (category[0] == 'P' || category[0] == 'Z' || category == "Cc") {
      gap = true;
      continue;
    }
    if (gap && after_digit && category == "Nd") folded += ' ';
    folded.append(from, rest.data());
    after_digit = category == "Nd";
    gap = false;
  }
  return folded.empty() ? text : folded;
}

std::string Printable(std::string_view text, std::size_t characters_max, bool keep_lines) {
  std::string shown;
  for (std::size_t count = 0; !text.empty(); ++count) {
    if (count == characters_max) return shown + "…";
    const char* const from = text.data();
    const utf::code_point point = Take(text);
    if (!utf::is_valid_codepoint(point)) {
      shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(*from));
    } else if (point == '\n' || point == '\t') {
      shown += keep_lines ? std::string(1, *from) : point == '\n' ? "\\n" : "\\t";
    } else if (IsControl(point) || IsBidiControl(point)) {
      shown += fmt::format("\\u{:04x}", point);
    } else {
      shown.append(from, text.data());
    }
  }
  return shown;
}

std::optional<std::uint64_t> ParseCount(std::string_view text) {
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  if (count > static_cast<std::uint64_t>(kIntegerMax)) return std::nullopt;
  return count;
}

}  // namespace oncelog
