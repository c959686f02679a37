#pragma once

#include "base/hash.h"
#include "base/result.h"
#include "log/log.h"
#include "schemas/event.h"

// The hash chain. docs/internals/storage.md gives its byte layout, which does not depend on
// FlatBuffers.
namespace oncelog::log {

// Of the salt, the data and the meta as they were written. It does not depend on the event's place
// in its run.
Hash PayloadDigest(const fb::EventT& event);

// Of a redacted event's payload as it is now. A later run.redacted lists it, and so the chain
// covers it.
Hash RedactedDigest(const fb::EventT& event);

// Of the run's previous hash (zeros before the first event), the header and the payload's digest.
Hash ChainHash(const Hash& previous, const fb::EventT& event, const Hash& payload_digest);

// kCorrupt unless `event` is unchanged and is the one that follows `head`.
Result<void> CheckLink(const Head& head, const Event& event);

// Copies the hash, and all that it covers but the payload.
void CopyHeader(const Event& from, fb::EventT& to);

// The event with its payload replaced by the digest, which leaves its hash true.
Event Stripped(const Event& event);

// The head that a run has after `extension`. Asserts that its events belong there.
Head HeadAfter(const Extension& extension);

}  // namespace oncelog::log
