#pragma once

#include <array>
#include <cstdint>
#include <string_view>

// Ed25519, from OpenSSL.
namespace oncelog {

using SecretKey = std::array<std::uint8_t, 32>;
using PublicKey = std::array<std::uint8_t, 32>;
using Signature = std::array<std::uint8_t, 64>;

SecretKey NewSecretKey();
PublicKey PublicKeyOf(const SecretKey& secret);
Signature Sign(const SecretKey& secret, std::string_view message);
bool IsSignedBy(const PublicKey& key, std::string_view message, const Signature& signature);

}  // namespace oncelog
