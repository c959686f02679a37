#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "projector/state.h"

// States and closed calls as bytes. They are caches, so what is damaged or comes from another
// version of the projector reads as nothing.
namespace oncelog::projector {

std::string PackState(const State& state);
std::optional<State> UnpackState(std::string_view bytes);

std::string PackCall(const Call& call);
std::optional<Call> UnpackCall(std::string_view bytes);

// The verifier passes a changed number, so packed bytes end with a part of their hash.
inline constexpr std::size_t kChecksumBytes = 8;
std::string Checksum(std::string_view bytes);

}  // namespace oncelog::projector
