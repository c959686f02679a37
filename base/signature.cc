#include "base/signature.h"

#include <openssl/evp.h>
#include <openssl/rand.h>

#include <memory>

#include "base/result.h"

namespace oncelog {
namespace {

using OwnedKey = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;
using OwnedContext = std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)>;

OwnedKey Load(const SecretKey& secret) {
  return {EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, secret.data(), secret.size()),
          EVP_PKEY_free};
}

const unsigned char* Unsigned(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

}  // namespace

SecretKey NewSecretKey() {
  SecretKey secret;
  ONCELOG_ASSERT(RAND_priv_bytes(secret.data(), secret.size()) == 1);
  return secret;
}

PublicKey PublicKeyOf(const SecretKey& secret) {
  PublicKey key;
  std::size_t size = key.size();
  ONCELOG_ASSERT(EVP_PKEY_get_raw_public_key(Load(secret).get(), key.data(), &size) == 1);
  return key;
}

Signature Sign(const SecretKey& secret, std::string_view message) {
  const OwnedContext context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  Signature signature;
  std::size_t size = signature.size();
  ONCELOG_ASSERT(EVP_DigestSignInit(context.get(), nullptr, nullptr, nullptr, Load(secret).get()) ==
                 1);
  ONCELOG_ASSERT(EVP_DigestSign(context.get(), signature.data(), &size, Unsigned(message),
                                message.size()) == 1);
  return signature;
}

bool IsSignedBy(const PublicKey& key, std::string_view message, const Signature& signature) {
  const OwnedKey loaded(
      EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, nullptr, key.data(), key.size()),
      EVP_PKEY_free);
  const OwnedContext context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  return loaded &&
         EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr, loaded.get()) == 1 &&
         EVP_DigestVerify(context.get(), signature.data(), signature.size(), Unsigned(message),
                          message.size()) == 1;
}

}  // namespace oncelog
