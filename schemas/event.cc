#include "schemas/event.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/text.h"

namespace oncelog {

Hash ToHash(const fb::Sha256& stored) {
  Hash hash;
  std::copy_n(stored.bytes()->data(), hash.size(), hash.begin());
  return hash;
}

Event::Event(std::string bytes) : bytes_(std::make_shared<const std::string>(std::move(bytes))) {}

Event Event::Pack(const fb::EventT& fields) {
  thread_local flatbuffers::FlatBufferBuilder kept(4 * kKiB);
  const std::size_t bytes = fields.data.size() + fields.meta.size() + 512;
  std::optional<flatbuffers::FlatBufferBuilder> own;
  flatbuffers::FlatBufferBuilder& builder = bytes <= 4 * kKiB ? kept : own.emplace(bytes);
  builder.Clear();
  fb::FinishEventBuffer(builder, fb::Event::Pack(builder, &fields));
  return Event(std::string(AsText({builder.GetBufferPointer(), builder.GetSize()})));
}

Result<Event> Event::Load(std::string bytes) {
  flatbuffers::Verifier verifier(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size(),
                                 /*max_depth=*/8, /*max_tables=*/UINT32_MAX);
  if (!fb::VerifyEventBuffer(verifier)) return Fail(Code::kCorrupt, "not a stored event");
  return Event(std::move(bytes));
}

// The header stores it as an id that no client may give, and as an epoch.
Author Event::author() const {
  if (IsServers(id()) || (*this)->kind() == fb::Kind::lease_began) return Author::kServer;
  return (*this)->epoch() != 0 ? Author::kWorker : Author::kOutsider;
}

}  // namespace oncelog
