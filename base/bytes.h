#pragma once

#include <boost/endian/conversion.hpp>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace oncelog {

// Eight bytes, big-endian, so that keys sort as their numbers do.
inline void AppendNumber(std::string& bytes, std::uint64_t number) {
  boost::endian::native_to_big_inplace(number);
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

// The number in the last eight of at least eight bytes.
inline std::uint64_t LastNumber(std::string_view bytes) {
  return boost::endian::load_big_u64(
      reinterpret_cast<const unsigned char*>(bytes.data() + bytes.size() - 8));
}

inline std::string_view AsText(std::span<const std::uint8_t> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Joins the parts of a key. Text ends with a NUL, which no id holds, so ids never run together.
inline void AppendKeyPart(std::string& key, std::string_view text) { key.append(text) += '\0'; }
inline void AppendKeyPart(std::string& key, std::uint64_t number) { AppendNumber(key, number); }

template <class... Parts>
std::string Key(char table, const Parts&... parts) {
  std::string key;
  key.reserve(sizeof...(parts) > 0 ? 79 : 0);  // Room for most.
  key += table;
  (AppendKeyPart(key, parts), ...);
  return key;
}

}  // namespace oncelog
