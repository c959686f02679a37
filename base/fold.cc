#include <utf8proc.h>

#include <cstdlib>
#include <memory>

#include "base/json_tokens.h"
#include "base/text.h"

namespace oncelog {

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
  for (utf8proc_ssize_t at = 0, length = 0; at < size; at += length) {
    utf8proc_int32_t character = 0;
    length = utf8proc_iterate(mapped + at, size - at, &character);
    const std::string_view category = utf8proc_category_string(character);
    if (category[0] == 'P' || category[0] == 'Z' || category == "Cc") {
      gap = true;
      continue;
    }
    if (gap && after_digit && category == "Nd") folded += ' ';
    folded.append(mapped + at, mapped + at + length);
    after_digit = category == "Nd";
    gap = false;
  }
  return folded.empty() ? text : folded;
}

}  // namespace oncelog
