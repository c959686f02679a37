#pragma once

#include "tools/client/ledger.h"

// The messages that the proxy makes or changes, and what it makes of the server's. All JSON text.
namespace oncelog::mcp {

using client::Ledger;
using client::Permit;

inline constexpr int kParseError = -32700;
inline constexpr int kInvalidRequest = -32600;
// Some servers also say this of a tool that has run, and returned a malformed result.
inline constexpr int kInvalidParameters = -32602;
inline constexpr int kInternalError = -32603;

// `object` with that member set, and the others as they were.
std::string With(json::Value object, std::string_view name, json::Value value);
// The revision that a request names, as it does from 2026-07-28 on.
json::Value RevisionIn(json::Value request);

// The reply to a request, in its revision's form.
std::string ResultFor(json::Value request, json::Value result);
std::string ErrorFor(json::Value id, json::Value error);
std::string ErrorFor(json::Value id, int code, std::string_view message);

// A tools/call with the key, the attempt, and the input as it was approved.
std::string Permitted(json::Value request, const Permit& permit);

// Our own tools/list, on the occasion of that request.
std::string ListingFor(json::Value request, json::Value id, json::Value cursor);

// The id in a task handle, of either revision. Empty for any other result.
std::string TaskIn(json::Value result);
// One of our own tasks, as revision 2025-11-25 describes them. It is kept for kOwnTaskMs.
inline constexpr Millis kOwnTaskMs = 3'600'000;
std::string OwnTask(std::string_view id, Millis made_at, std::string_view status);
// `result` as the reply to a tasks/result, which must name its task.
std::string OfTask(json::Value result, std::string_view id);

// Of an object with a `result` or an `error`: done, failed or unknown.
std::string_view OutcomeOf(const json::Object& reply);
// Whether it shows that the tool was never called.
bool IsTurnedAway(const json::Object& reply);
// That reply as a call's value, and its words.
std::string ValueOf(const json::Object& reply);
std::string WordsOf(const json::Object& reply);

// A result with isError.
std::string Complaint(std::string_view text);

// The results for a call that is not run.
class Explainer {
 public:
  // Both must outlive it.
  Explainer(const client::Api& api, const std::string& run) : api_(api), run_(run) {}

  std::string Doubt(const Permit& call, std::string_view cause = "") const;
  std::string Open(const Permit& call) const;
  static std::string Unrecorded(std::string_view cause);
  // `tool` is its entry in the server's list, if it has one.
  static std::string Closed(const Permit& call, json::Value tool);
  // For an equal call's result that may not be what the client is asking for.
  static std::string Earlier(const Permit& call);

 private:
  const client::Api& api_;
  const std::string& run_;
};

}  // namespace oncelog::mcp
