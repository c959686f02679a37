#include "service/blobs.h"

#include "base/json_writer.h"

namespace oncelog::service {

std::string BlobRun(const projector::State& state) { return "oncelog:blobs:" + state.life(); }

Result<projector::Draft> PrepareBlob(std::string_view sha256, std::string_view bytes) {
  if (bytes.size() > kBlobBytesMax)
    return Fail(Code::kTooLarge, "a blob may have at most {} MiB; store it in pieces",
                kBlobBytesMax / kMiB);
  return Prepare(std::string(sha256), "blob.stored",
                 json::Value(json::ObjectOf("sha256", sha256, "base64", Base64(bytes))));
}

Result<bool> StoreBlob(Transaction& transaction, projector::Draft& blob) {
  if (transaction.state().version == 0) return NoSuchRun(transaction.run());
  const Result<Transaction*> blobs = transaction.Also(BlobRun(transaction.state()));
  const auto there = blobs ? (*blobs)->history().Find(blob.event.id) : Fail(blobs);
  if (!there) return Fail(there);
  if (there->has_value()) return false;
  (*blobs)->ActFor(transaction.caller());
  if (const Result<Event> added = (*blobs)->Add(blob, 0); !added) return Fail(added);
  return true;
}

Result<std::string> ReadBlob(const History& history, const projector::State& state,
                             std::string_view sha256) {
  const auto found = history.Of(BlobRun(state)).Find(sha256);
  if (!found) return Fail(found);
  if (const std::optional<Event>& blob = *found) return FromBase64(blob->data()["base64"].String());
  return Fail(Code::kNoSuchBlob, "run '{}' has no blob '{}'", history.run(), sha256);
}

}  // namespace oncelog::service
