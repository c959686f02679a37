#include "projector/intent.h"

#include "base/bytes.h"
#include "base/limits.h"

namespace oncelog::projector {

void ResolveRepeat(const State& state, const RepeatPolicy& configured, std::uint32_t max_attempts,
                   Draft& intent) {
  const auto agents = state.policies->find(intent.event.tool);
  RepeatPolicy policy = intent.stated;
  for (const RepeatPolicy& next :
       {agents != state.policies->end() ? agents->second : RepeatPolicy(), configured}) {
    if (policy.repeat == fb::Repeat::none) policy.repeat = next.repeat;
    if (policy.key_ttl_ms == 0) policy.key_ttl_ms = next.key_ttl_ms;
  }
  if (policy.repeat == fb::Repeat::none) policy.repeat = fb::Repeat::unsafe;
  policy.repeat = std::max(policy.repeat, configured.repeat);
  if (configured.key_ttl_ms > 0)
    policy.key_ttl_ms = std::min(policy.key_ttl_ms, configured.key_ttl_ms);
  if (policy.key_ttl_ms == 0 && policy.repeat == fb::Repeat::keyed) {
    policy.key_ttl_ms = kKeyTtlMsDefault;
  }
  intent.event.repeat = policy.repeat;
  intent.event.key_ttl_ms = policy.key_ttl_ms;
  intent.event.max_attempts = max_attempts;
}

std::string KeyOf(std::string_view run, const Hash& first_hash, Step step, std::string_view tool,
                  const Hash& input_digest) {
  Hasher hasher;
  hasher.Text(run).Bytes(AsText(first_hash)).Number(step).Text(tool);
  Hash hash = hasher.Bytes(AsText(input_digest)).Finish();
  // Marked as version 4, the one that every provider's check accepts.
  hash[6] = (hash[6] & 0x0F) | 0x40;
  hash[8] = (hash[8] & 0x3F) | 0x80;
  std::string key = Hex(std::span(hash).first(16));
  for (const std::size_t dash : {8, 13, 18, 23}) key.insert(dash, 1, '-');
  return key;
}

void AssignKey(const State& state, const Hash& own_hash, Draft& intent) {
  intent.event.step = state.step + 1;
  intent.event.key = KeyOf(intent.event.run, state.version == 0 ? own_hash : state.first_hash,
                           intent.event.step, intent.event.tool, intent.input_digest);
}

}  // namespace oncelog::projector
