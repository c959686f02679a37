#pragma once

#include <string>
#include <string_view>

// What no JSON library does for us: they refuse, or round, numbers and strings that real tool
// output holds. Decoded text is UTF-8, with a lone surrogate as its three bytes (WTF-8).
namespace oncelog::json {

// By the grammar alone, so a number may have any size.
bool IsNumberToken(std::string_view token);

// `inside` is a string token less its quotes.
bool HasValidEscapes(std::string_view inside);

// Decodes the inside of a string token that has valid escapes.
std::string Unescape(std::string_view inside);

// Writes `text` and its two quotes. False, with a part written, if it needs more than those.
bool QuoteIfPlain(std::string_view text, char* out);
// Appends `text` as a string token. A byte that is not WTF-8 becomes U+FFFD.
void AppendQuoted(std::string& out, std::string_view text);

// Makes decoded text valid UTF-8: each lone surrogate becomes U+FFFD.
std::string WithoutSurrogates(std::string text);
// The same for JSON text, in which nothing else is respelled.
std::string WithoutSurrogateEscapes(std::string_view json);

}  // namespace oncelog::json
