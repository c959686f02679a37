#include "base/json_tokens.h"

#include <fmt/core.h>

#include <array>
#include <boost/locale/utf.hpp>
#include <charconv>
#include <iterator>
#include <optional>

namespace oncelog::json {
namespace {

using Utf8 = boost::locale::utf::utf_traits<char>;

constexpr std::string_view kEscapes = "\"\\/bfnrt";
constexpr std::string_view kEscaped = "\"\\/\b\f\n\r\t";
constexpr std::string_view kReplacement = "\xEF\xBF\xBD";
constexpr auto kNowhere = std::string_view::npos;

// The code unit of the \uXXXX that `text` begins with.
std::optional<unsigned> CodeUnit(std::string_view text) {
  unsigned unit = 0;
  if (text.size() < 6 || !text.starts_with("\\u")) return std::nullopt;
  if (std::from_chars(text.data() + 2, text.data() + 6, unit, 16).ptr != text.data() + 6) {
    return std::nullopt;
  }
  return unit;
}

// The surrogate whose three bytes `text` begins with.
std::optional<unsigned> Surrogate(std::string_view text) {
  if (text.size() < 3 || text[0] != '\xED' || (text[1] & 0xE0) != 0xA0) return std::nullopt;
  if ((text[2] & 0xC0) != 0x80) return std::nullopt;
  return 0xD000 | (text[1] & 0x3F) << 6 | (text[2] & 0x3F);
}

constexpr auto kPlain = [] {
  std::array<bool, 256> plain{};
  for (int byte = ' '; byte < 0x80; ++byte) plain.at(byte) = byte != '"' && byte != '\\';
  return plain;
}();

bool IsPlain(char byte) { return kPlain[static_cast<unsigned char>(byte)]; }

}  // namespace

bool IsNumberToken(std::string_view token) {
  const auto take = [&](std::string_view any_of) {
    if (token.empty() || any_of.find(token.front()) == kNowhere) return false;
    token.remove_prefix(1);
    return true;
  };
  const auto digits = [&] {
    const std::size_t size = token.size();
    while (!token.empty() && token.front() >= '0' && token.front() <= '9') token.remove_prefix(1);
    return token.size() < size;
  };
  take("-");
  if (!take("0") && !digits()) return false;
  if (take(".") && !digits()) return false;
  if (take("eE")) {
    take("+-");
    if (!digits()) return false;
  }
  return token.empty();
}

bool HasValidEscapes(std::string_view inside) {
  for (auto at = inside.find('\\'); at != kNowhere; at = inside.find('\\', at + 2)) {
    if (at + 1 == inside.size()) return false;
    if (kEscapes.find(inside[at + 1]) == kNowhere && !CodeUnit(inside.substr(at))) return false;
  }
  return true;
}

std::string Unescape(std::string_view inside) {
  if (inside.find('\\') == kNowhere) return std::string(inside);
  std::string text;
  text.reserve(inside.size());
  for (auto at = inside.find('\\'); at != kNowhere; at = inside.find('\\')) {
    text += inside.substr(0, at);
    inside.remove_prefix(at);
    const std::optional<unsigned> unit = CodeUnit(inside);
    if (!unit) {
      text += kEscaped[kEscapes.find(inside[1])];
      inside.remove_prefix(2);
      continue;
    }
    inside.remove_prefix(6);
    unsigned point = *unit;
    if (const unsigned low = CodeUnit(inside).value_or(0);
        point >> 10 == 0x36 && low >> 10 == 0x37) {
      point = 0x10000 + ((point & 0x3FF) << 10 | (low & 0x3FF));
      inside.remove_prefix(6);
    }
    Utf8::encode(point, std::back_inserter(text));
  }
  text += inside;
  return text;
}

bool QuoteIfPlain(std::string_view text, char* out) {
  *out++ = '"';
  for (const char byte : text) {
    if (!IsPlain(byte)) return false;
    *out++ = byte;
  }
  *out = '"';
  return true;
}

void AppendQuoted(std::string& out, std::string_view text) {
  out += '"';
  const char* const end = text.data() + text.size();
  for (const char* at = text.data(); at != end;) {
    const char* const from = at;
    if (IsPlain(*at)) {
      while (at != end && IsPlain(*at)) ++at;
      out.append(from, at);
    } else if (const auto escape = kEscaped.find(*at); escape != kNowhere) {
      out += {'\\', kEscapes[escape]};
      ++at;
    } else if ((*at & 0x80) == 0) {
      out += fmt::format("\\u{:04x}", static_cast<unsigned>(*at++));
    } else if (const auto surrogate = Surrogate({at, end})) {
      out += fmt::format("\\u{:04x}", *surrogate);
      at += 3;
    } else if (boost::locale::utf::is_valid_codepoint(Utf8::decode(at, end))) {
      out.append(from, at);
    } else {
      out += kReplacement;
      at = from + 1;
    }
  }
  out += '"';
}

std::string WithoutSurrogateEscapes(std::string_view json) {
  std::string text(json);
  for (auto at = json.find('\\'); at != kNowhere; at = json.find('\\', at + 2)) {
    const unsigned half = CodeUnit(json.substr(at)).value_or(0) >> 10;
    if (half == 0x36 && CodeUnit(json.substr(at + 6)).value_or(0) >> 10 == 0x37) {
      at += 6;
    } else if (half == 0x36 || half == 0x37) {
      text.replace(at, 6, "\\ufffd");
    }
  }
  return text;
}

std::string WithoutSurrogates(std::string text) {
  for (auto at = text.find('\xED'); at != kNowhere; at = text.find('\xED', at + 1)) {
    if (Surrogate(std::string_view(text).substr(at))) text.replace(at, 3, kReplacement);
  }
  return text;
}

}  // namespace oncelog::json
