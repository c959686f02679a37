#include "log/chain.h"

#include "base/bytes.h"

namespace oncelog::log {

Hash PayloadDigest(const fb::EventT& event) {
  Hasher hasher;
  hasher.Bytes(AsText({event.salt->bytes()->data(), event.salt->bytes()->size()}));
  return hasher.Text(event.data).Text(event.meta).Finish();
}

Hash ChainHash(const Hash& previous, const fb::EventT& event, const Hash& payload_digest) {
  // Named values, so that a later format can resolve more and leave the old hashes true.
  const std::string resolved =
      event.repeat == fb::Repeat::none
          ? ""
          : fmt::format("repeat={} key_ttl_ms={} max_attempts={}", EnumNameRepeat(event.repeat),
                        event.key_ttl_ms, event.max_attempts);
  Hasher hasher;
  hasher.Bytes(AsText(previous)).Text(event.run).Number(event.seq).Text(event.id).Text(event.type);
  hasher.Number(event.at).Text(event.actor).Number(event.epoch).Number(event.imported ? 1 : 0);
  return hasher.Text(resolved).Bytes(AsText(payload_digest)).Finish();
}

Result<void> CheckLink(const Head& head, const Event& event) {
  if (event->seq() != head.version + 1) {
    return Fail(Code::kCorrupt, "event {} of run '{}' is missing", head.version + 1, event.run());
  }
  fb::EventT fields;
  event->UnPackTo(&fields);
  if (!fields.salt || ChainHash(head.hash, fields, PayloadDigest(fields)) != event.hash()) {
    return Fail(Code::kCorrupt, "event {} of run '{}' does not match its hash", event->seq(),
                event.run());
  }
  return {};
}

Head HeadAfter(const Extension& extension) {
  Head head = extension.expect;
  for (const Event& event : extension.events) {
    ONCELOG_ASSERT(event.run() == extension.run && event->seq() == head.version + 1);
    head = {event->seq(), event.hash()};
  }
  return head;
}

}  // namespace oncelog::log
