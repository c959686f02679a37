#pragma once

#include <array>

#include "base/hash.h"
#include "formats/reply.h"

// Content as history files spell it, and as events do. Lists, blocks and content are JSON.
namespace oncelog::history {

using formats::IsOneOf, formats::ListOf;

// A block of a user's message or of a result. One that is not text or media stays `format`'s own.
std::string BlockOf(json::Value block, std::string_view format);
// A string stays one, a list becomes blocks, and any other value becomes its text.
std::string ContentOf(json::Value content, std::string_view format);

// A count of tokens, which may be in quotes; 0 where there is none.
std::int64_t TokensOf(json::Value count);

using Usage = formats::Reply::Usage;
inline constexpr std::array kUsageCounts = {
    &Usage::input,          &Usage::output,      &Usage::cache_read,       &Usage::cache_write,
    &Usage::cache_write_1h, &Usage::input_audio, &Usage::cache_read_audio, &Usage::output_audio,
    &Usage::output_image,   &Usage::web_searches};
bool IsSpent(const Usage& usage);
// What `stated` has beyond `counted`, which is raised to it.
Usage Gain(const Usage& stated, Usage& counted);
// For a source whose count of the input includes the cached tokens.
Usage LessCached(Usage usage);

// Whether this is a time that the server can date an event by.
bool IsTime(json::Value time);

// A hash of these texts, as the id of something in a history.
template <class... Texts>
std::string SourceId(const Texts&... texts) {
  Hasher hasher;
  (hasher.Text(texts), ...);
  return ShortHex(hasher.Finish());
}
// For an id: enough to tell apart two texts that share a time, and too little to prove a guess at
// one that has been redacted.
inline std::string Inkling(std::string_view text) { return SourceId(text).substr(0, 4); }
// Whether an id is long enough to be random. Some providers count theirs from 0 in each session.
inline bool IsUnique(json::Value id) { return id.is_string() && id.text().size() > 20; }

// The text of a string or of a list of blocks; not JSON.
std::string PlainText(json::Value content);

}  // namespace oncelog::history
