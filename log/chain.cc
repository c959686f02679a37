#include "log/chain.h"

#include <fmt/compile.h>

#include "base/bytes.h"

namespace oncelog::log {
namespace {

Hasher& AddPayload(Hasher& hasher, const fb::EventT& event) {
  hasher.Bytes(AsText({event.salt->bytes()->data(), event.salt->bytes()->size()}));
  return hasher.Text(event.data).Text(event.meta);
}

}  // namespace

Hash PayloadDigest(const fb::EventT& event) {
  if (event.payload_digest) return ToHash(*event.payload_digest);
  Hasher hasher;
  return AddPayload(hasher, event).Finish();
}

Hash RedactedDigest(const fb::EventT& event) {
  Hasher hasher;
  return AddPayload(hasher, event).Text(event.kept).Finish();
}

Hash ChainHash(const Hash& previous, const fb::EventT& event, const Hash& payload_digest) {
  // Named values, so that a later format can resolve more and leave the old hashes true.
  std::string resolved =
      event.repeat == fb::Repeat::none
          ? ""
          : fmt::format(FMT_COMPILE("repeat={} key_ttl_ms={} max_attempts={}"),
                        EnumNameRepeat(event.repeat), event.key_ttl_ms, event.max_attempts);
  if (!event.decided.empty()) resolved.append(" ").append(event.decided);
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
  const bool formed = event.stripped() ? !fields.salt && fields.data.empty()
                                       : fields.salt && event.redacted() == !!fields.payload_digest;
  if (!formed || ChainHash(head.hash, fields, PayloadDigest(fields)) != event.hash()) {
    return Fail(Code::kCorrupt, "event {} of run '{}' does not match its hash", event->seq(),
                event.run());
  }
  return {};
}

void CopyHeader(const Event& from, fb::EventT& to) {
  to.run = from.run();
  to.seq = from->seq();
  to.id = from.id();
  to.type = from.type();
  to.at = from->at();
  to.actor = Text(from->actor());
  to.epoch = from->epoch();
  to.imported = from->imported();
  to.repeat = from->repeat();
  to.key_ttl_ms = from->key_ttl_ms();
  to.max_attempts = from->max_attempts();
  to.decided = Text(from->decided());
  to.hash = std::make_unique<fb::Sha256>(*from->hash());
}

Event Stripped(const Event& event) {
  fb::EventT whole;
  event->UnPackTo(&whole);
  const Hash digest = PayloadDigest(whole);
  fb::EventT kept;
  CopyHeader(event, kept);
  kept.payload_digest = std::make_unique<fb::Sha256>(digest);
  return Event::Pack(kept);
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
