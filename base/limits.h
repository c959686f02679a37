#pragma once

#include <cstddef>
#include <cstdint>

namespace oncelog {

inline constexpr std::size_t kKiB = 1024;
inline constexpr std::size_t kMiB = 1024 * kKiB;

// Ids, types and tool names are parts of keys and of log lines.
inline constexpr std::size_t kIdBytesMax = 256;
// Fits a screenshot, yet keeps one event from holding up other runs.
inline constexpr std::size_t kDataBytesMax = 16 * kMiB;
inline constexpr std::size_t kRequestBytesMax = 64 * kMiB;
static_assert(kDataBytesMax < kRequestBytesMax, "the largest event must fit in a request");
inline constexpr std::size_t kBatchEventsMax = 1000;
// Open calls stay in memory, and every view lists them.
inline constexpr std::size_t kOpenCallsMax = 1000;
// Labels stay in memory too, and each is an index entry.
inline constexpr std::size_t kLabelsMax = 1000;
// Bounds the recursion of whatever walks a value, here and in clients.
inline constexpr std::size_t kJsonDepthMax = 256;
// Facts stay in memory too. This counts each name once for each of its sources.
inline constexpr std::size_t kFactsMax = 10'000;
// So do the signals that no wait has taken. A signal's value is copied into its wait's result.
inline constexpr std::size_t kSignalsMax = 10'000;
inline constexpr std::size_t kSignalBytesMax = 8 * kMiB;
inline constexpr std::size_t kOnceBytesMax = kKiB;
inline constexpr std::size_t kTitleBytesMax = 4 * kKiB;
inline constexpr std::size_t kEmbeddingNumbersMax = 8192;
// As base64 it still fits in an event.
inline constexpr std::size_t kBlobBytesMax = 8 * kMiB;
// A budget is checked at each level of sub-agents, and a transcript reads each level of forks.
inline constexpr std::size_t kAncestorsMax = 32;
inline constexpr std::size_t kForkDepthMax = 64;
// A hundred years, so that no time plus a duration overflows.
inline constexpr std::int64_t kDurationMsMax = std::int64_t{36'500} * 86'400'000;
// The largest integer that every JSON reader holds exactly.
inline constexpr std::int64_t kIntegerMax = (std::int64_t{1} << 53) - 1;

// Each is a series in the metrics.
inline constexpr std::size_t kConsumersMax = 1000;
inline constexpr std::size_t kStatsRowsMax = 10'000;

inline constexpr std::size_t kPageItemsDefault = 100;
inline constexpr std::size_t kPageItemsMax = 1000;
inline constexpr std::size_t kPageBytesMax = 8 * kMiB;
// A longer wait is cut to this, so that a reader that has gone is noticed.
inline constexpr std::int64_t kWaitMsMax = 300'000;

inline constexpr std::int64_t kLeaseTtlMsMin = 100;
inline constexpr std::int64_t kLeaseTtlMsDefault = 30'000;
inline constexpr std::int64_t kLeaseTtlMsMax = 86'400'000;

// Payment providers commonly keep a key for 24 hours; the last hour is the margin.
inline constexpr std::int64_t kKeyTtlMsDefault = std::int64_t{23} * 3'600'000;
// Stops a call that kills its worker every time.
inline constexpr std::uint32_t kMaxAttemptsDefault = 5;
// A call that was turned away so often waits for a person. Each attempt stays in memory.
inline constexpr std::uint32_t kTurnedAwayMax = 100;
// A row of retries ends after so many, whatever time is left, for the same reason.
inline constexpr std::uint32_t kRetriesMax = 2000;
// What a worker may say of the failure that ended its lease.
inline constexpr std::size_t kErrorBytesMax = 4 * kKiB;
// How many firings may lead to one another. Past that they are taken for a loop.
inline constexpr std::int64_t kFiringsInChainMax = 16;

// A clock that moves further than this at once has jumped.
inline constexpr std::int64_t kClockSkewMsMax = 5'000;

// Caps how much data an append can wait behind in one sync. A larger batch goes alone.
inline constexpr std::size_t kGroupBytesMax = 16 * kMiB;
// A request up to this size is handled on the network thread; a larger one would stall it.
inline constexpr std::size_t kLightBytesMax = 64 * kKiB;

// A probe's reply becomes an event's data, with room for the fields that the server adds.
inline constexpr std::size_t kProbeReplyBytesMax = kDataBytesMax - 4 * kKiB;
// For each tool, so that one that hangs starves no other and none is flooded.
inline constexpr std::size_t kProbesAtOnceMax = 128;

}  // namespace oncelog
