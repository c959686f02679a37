#include "base/hash.h"

#include <openssl/evp.h>

#include <boost/algorithm/hex.hpp>

#include "base/bytes.h"
#include "base/result.h"

namespace oncelog {

Hasher::Hasher() : context_(EVP_MD_CTX_new()) {
  // Looking the algorithm up costs more than hashing a small event, so it is done once.
  static const EVP_MD* const kSha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  ONCELOG_ASSERT(context_ != nullptr && EVP_DigestInit_ex2(context_, kSha256, nullptr) == 1);
}

Hasher::~Hasher() { EVP_MD_CTX_free(context_); }

Hasher& Hasher::Bytes(std::string_view bytes) {
  ONCELOG_ASSERT(EVP_DigestUpdate(context_, bytes.data(), bytes.size()) == 1);
  return *this;
}

Hasher& Hasher::Number(std::uint64_t number) {
  std::string bytes;
  AppendNumber(bytes, number);
  return Bytes(bytes);
}

Hasher& Hasher::Text(std::string_view text) { return Number(text.size()).Bytes(text); }

Hash Hasher::Finish() {
  Hash hash;
  ONCELOG_ASSERT(EVP_DigestFinal_ex(context_, hash.data(), nullptr) == 1);
  return hash;
}

Hash Sha256(std::string_view bytes) { return Hasher().Bytes(bytes).Finish(); }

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
