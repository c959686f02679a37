#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "schemas/event.h"

// How text is cut into words. FTS5 gets them cut and folded, since its own tokenizers find no word
// inside Chinese or Thai, and fold only the simple cases.
namespace oncelog::search {

// What a search looks at in an event: empty for most types.
std::string TextOf(const Event& event);

// Changes whenever the same text may give other words.
std::string WordsVersion();

// Each has a space after every word.
struct Words {
  std::string whole;
  std::string parts;  // Of its identifiers: "get", "key", "getkey" and so on for getKeyFor.
};
Words WordsOf(std::string_view text);

// Words that must occur in this order.
struct Phrase {
  std::vector<std::string> words;
  bool open_ended = false;
  bool may_begin_hash = false;  // Its last word may.
};

// Any text is a query.
std::vector<Phrase> ParseQuery(std::string_view query);
// In FTS5's syntax: all of them.
std::string MatchOf(const std::vector<Phrase>& phrases);
// Whether a text that MatchOf has found does hold them: it finds more than the starts of hashes.
bool Holds(std::string_view text, const std::vector<Phrase>& phrases);
// The part of `text` round the longest of the phrases, on one line.
std::string Snippet(std::string_view text, const std::vector<Phrase>& phrases);

}  // namespace oncelog::search
