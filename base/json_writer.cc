#include "base/json_writer.h"

#include <algorithm>

namespace oncelog::json {

void Writer::Stream::Grow(std::size_t bytes) {
  constexpr std::size_t kAheadBytes = 384;
  const std::size_t needed = size + bytes;
  // Not past what was reserved, since that would move all of it.
  text.resize(needed <= text.capacity() ? std::min(needed + kAheadBytes, text.capacity())
                                        : needed + std::min(needed, kAheadBytes));
}

[[gnu::always_inline]] inline char* Writer::Slot(std::size_t bytes) {
  writer_.RawValue("", 0, rapidjson::kStringType);
  return out_.Extend(bytes);
}

Writer& Writer::Add(std::string_view text) {
  char* const slot = Slot(text.size() + 2);
  if (QuoteIfPlain(text, slot)) return *this;
  out_.size -= text.size() + 2;
  const std::string quoted = Quoted(text);
  std::copy(quoted.begin(), quoted.end(), out_.Extend(quoted.size()));
  return *this;
}

Writer& Writer::Add(Value value) {
  const std::string_view text = value.missing() ? "null" : value.text();
  std::copy(text.begin(), text.end(), Slot(text.size()));
  return *this;
}

}  // namespace oncelog::json
