#include "service/hooks.h"

#include "base/json_writer.h"
#include "service/budgets.h"
#include "service/children.h"
#include "service/forks.h"
#include "service/once.h"
#include "service/rewinds.h"
#include "service/task_book.h"
#include "service/twins.h"

namespace oncelog::service {

Result<void> BeforeAdding(Transaction& transaction, projector::Draft& draft) {
  for (const auto hook : {RewindBeforeTurn, DecideApproval, CheckOnce, CheckPolicy, CheckBudgets,
                          CheckTask, CheckThrough}) {
    if (auto passed = hook(transaction, draft); !passed) return passed;
  }
  return {};
}

Result<void> AfterAdding(Transaction& transaction, const Event& event) {
  if (auto settled = FollowOnce(transaction, event); !settled) return settled;
  const bool ended = event->kind() == fb::Kind::run_ended;
  if (auto cancelled = ended ? CancelChildren(transaction) : Result<void>(); !cancelled)
    return cancelled;
  return ended ? ReportToParent(transaction) : Result<void>();
}

Result<void> AfterBatch(Transaction& transaction, Epoch epoch) {
  const Result<void> settled = epoch == 0 ? ReviewOnce(transaction) : Result<void>();
  return settled ? RewindIfUnhealthy(transaction) : settled;
}

Result<void> SettleAsServer(Transaction& transaction, const projector::Call& call,
                            fb::Outcome outcome, json::Value source, std::string_view reason,
                            json::Value doubts) {
  json::Writer data;
  data.BeginObject().Field("call", call.id).Field("attempt", call.attempt());
  data.Field("outcome", EnumNameOutcome(outcome)).Optional("doubts", doubts);
  if (source.text().size() + data.size() + reason.size() + kKiB > kDataBytesMax) {
    data.Field("reason", fmt::format("{}; the result is too large to repeat here", reason));
  } else {
    const json::Object result(source);
    data.Field("reason", reason)
        .Optional("content", result["content"])
        .Optional("value", result["value"]);
  }
  return transaction.AddOwn("settled", "tool.settled", data.EndObject().Finish());
}

}  // namespace oncelog::service
