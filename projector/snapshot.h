#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "projector/features/budgets.h"
#include "projector/state.h"

// States, closed calls and budgets as bytes. They are caches, so what is damaged or comes from
// another version of the projector reads as nothing.
namespace oncelog::projector {

std::string PackState(const State& state);
std::optional<State> UnpackState(std::string_view bytes);

std::string PackCall(const Call& call);
std::optional<Call> UnpackCall(std::string_view bytes);

std::string PackShare(const Share& share);
std::optional<Share> UnpackShare(std::string_view bytes);

std::string PackLimits(const Limits& limits);
std::optional<Limits> UnpackLimits(std::string_view bytes);

// The verifier passes a changed number, so packed bytes end with their XXH3.
inline constexpr std::size_t kChecksumBytes = 8;
std::string Checksum(std::string_view bytes);

}  // namespace oncelog::projector
