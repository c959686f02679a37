#pragma once

#include <openssl/sha.h>

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace oncelog {

using Hash = std::array<std::uint8_t, 32>;

// SHA-256 over a list of fields, laid out so that no two lists give the same bytes.
class Hasher {
 public:
  Hasher();
  Hasher(const Hasher&) = delete;
  Hasher& operator=(const Hasher&) = delete;

  Hasher& Bytes(std::string_view bytes);  // As they are: for fields of a fixed size.
  Hasher& Number(std::uint64_t number);   // Eight bytes, big-endian.
  Hasher& Text(std::string_view text);    // Its length as a number, then its bytes.
  Hash Finish();

 private:
  SHA256_CTX context_;
  // Small fields gather here, since each call to the library costs more than hashing one.
  std::array<char, 256> gathered_;
  std::size_t size_ = 0;
};

Hash Sha256(std::string_view bytes);
// XXH3, which shows damage to what can be rebuilt. It proves nothing.
std::uint64_t QuickHash(std::string_view bytes);

Hash HmacSha256(std::string_view key, std::string_view bytes);
std::string Hex(std::span<const std::uint8_t> bytes);
// The first half of a hash, in hex: enough to tell things apart, and fit for an id or a key.
inline std::string ShortHex(const Hash& hash) { return Hex(std::span(hash).first(16)); }
// False unless `text` spells exactly as many bytes.
bool ParseHex(std::string_view text, std::span<std::uint8_t> bytes);

std::string Base64(std::string_view bytes);
// Empty for text that is not base64.
std::string FromBase64(std::string_view text);

}  // namespace oncelog
