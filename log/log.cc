#include "log/log.h"

#include <future>

namespace oncelog::log {

Failure Barred(std::string_view bar) {
  return Fail(Code::kUnavailable, "{}", bar.substr(std::min(bar.size(), bar.find(':') + 2)));
}

Result<Reader::Values> Reader::GetEntries(const std::vector<std::string>& keys) const {
  Values values;
  for (const std::string& key : keys) {
    auto value = GetEntry(key);
    if (!value) return Fail(value);
    values.push_back(std::move(*value));
  }
  return values;
}

std::size_t BytesOf(const Batch& batch) {
  std::size_t bytes = 0;
  for (const Extension& extension : batch.extensions) {
    for (const Event& event : extension.events) bytes += event.bytes().size();
  }
  for (const Event& event : batch.replacements) bytes += event.bytes().size();
  for (const Entry& entry : batch.entries) bytes += entry.value ? entry.value->size() : 0;
  return bytes;
}

Result<void> AppendAndWait(Log& log, Batch batch) {
  const auto promise = std::make_shared<std::promise<Result<void>>>();
  log.Append(std::make_shared<const Batch>(std::move(batch)),
             [promise](const Result<void>& result) { promise->set_value(result); });
  return promise->get_future().get();
}

}  // namespace oncelog::log
