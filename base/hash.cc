#include "base/hash.h"

#include <openssl/evp.h>
#include <xxhash.h>

#include <boost/algorithm/hex.hpp>
#include <utility>

#include "base/bytes.h"
#include "base/result.h"

namespace oncelog {

// These calls, and not EVP's, whose set-up costs more than hashing a small event.
Hasher::Hasher() { SHA256_Init(&context_); }

Hasher& Hasher::Bytes(std::string_view bytes) {
  if (bytes.size() <= gathered_.size() - size_) {
    std::copy(bytes.begin(), bytes.end(),
              gathered_.begin() + std::exchange(size_, size_ + bytes.size()));
    return *this;
  }
  SHA256_Update(&context_, gathered_.data(), std::exchange(size_, 0));
  SHA256_Update(&context_, bytes.data(), bytes.size());
  return *this;
}

Hasher& Hasher::Number(std::uint64_t number) {
  if (size_ + sizeof number > gathered_.size())
    SHA256_Update(&context_, gathered_.data(), std::exchange(size_, 0));
  boost::endian::store_big_u64(reinterpret_cast<unsigned char*>(gathered_.data() + size_), number);
  size_ += sizeof number;
  return *this;
}

Hasher& Hasher::Text(std::string_view text) { return Number(text.size()).Bytes(text); }

Hash Hasher::Finish() {
  Hash hash;
  SHA256_Update(&context_, gathered_.data(), size_);
  SHA256_Final(hash.data(), &context_);
  return hash;
}

Hash Sha256(std::string_view bytes) { return Hasher().Bytes(bytes).Finish(); }

std::uint64_t QuickHash(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

Hash HmacSha256(std::string_view key, std::string_view bytes) {
  Hash hash;
  ONCELOG_ASSERT(EVP_Q_mac(nullptr, "HMAC", nullptr, "SHA256", nullptr, key.data(), key.size(),
                           reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
                           hash.data(), hash.size(), nullptr) != nullptr);
  return hash;
}

bool ParseHex(std::string_view text, std::span<std::uint8_t> bytes) {
  if (text.size() != 2 * bytes.size() ||
      text.find_first_not_of("0123456789abcdef") != std::string_view::npos) {
    return false;
  }
  boost::algorithm::unhex(text.begin(), text.end(), bytes.data());
  return true;
}

std::string Base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                  reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return text;
}

std::string FromBase64(std::string_view text) {
  std::string bytes(text.size() / 4 * 3, '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                   reinterpret_cast<const unsigned char*>(text.data()),
                                   static_cast<int>(text.size()));
  // OpenSSL counts the padding as zeros.
  bytes.resize(std::max(0, size - int(text.ends_with('=')) - int(text.ends_with("=="))));
  return bytes;
}

std::string Hex(std::span<const std::uint8_t> bytes) {
  std::string text(2 * bytes.size(), '\0');
  boost::algorithm::hex_lower(bytes.begin(), bytes.end(), text.begin());
  return text;
}

}  // namespace oncelog
