#include "log/log.h"

#include <future>

namespace oncelog::log {

Result<void> AppendAndWait(Log& log, Batch batch) {
  const auto promise = std::make_shared<std::promise<Result<void>>>();
  log.Append(std::make_shared<const Batch>(std::move(batch)),
             [promise](const Result<void>& result) { promise->set_value(result); });
  return promise->get_future().get();
}

}  // namespace oncelog::log
