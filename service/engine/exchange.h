#pragma once

#include "service/engine/engine.h"
#include "service/engine/query.h"

// What a route's handler works with.
namespace oncelog::service {

// One request, matched to its route. The ids in its path have been checked, and the route and its
// run are open to the caller. A handler returns the reply's body, which is empty for "no content".
struct Exchange {
  Engine& engine;
  const Caller& caller;
  Query query;
  std::string body = {};
  std::string run = {};   // The path's {run},
  std::string name = {};  // and its other name, such as {call}.
  std::string accept = {};
  std::string last_event_id = {};
  // Whether a reply would still reach whoever may have it. For a request that waits.
  std::function<bool()> wanted = {};

  // The rest of the reply.
  std::string_view content_type = "application/json";
  std::vector<std::pair<std::string, std::string>> headers = {};
  // If set, the body goes on with what this returns, until it returns nothing.
  std::function<asio::awaitable<std::optional<std::string>>()> more = {};

  Engine::Weight weight() const {
    return body.size() <= kLightBytesMax ? Engine::kLight : Engine::kHeavy;
  }
};

// Each of these first refuses a query that has a fault. Whatever they return is durable.

// Makes the reply on a thread that may block.
Async<std::string> Answer(Exchange& exchange, Engine::Lane lane,
                          std::function<Result<std::string>()> work);
// The same, from the fields of a small body.
Async<std::string> AnswerBody(Exchange& exchange, Engine::Lane lane,
                              std::function<Result<std::string>(Fields&)> work);

// Shows `viewer` the run as it stands, or at the query's `at`, on a thread that may block.
using Viewer = std::function<Result<std::string>(const History&, const Viewpoint&)>;
Async<std::string> Read(Exchange& exchange, Viewer viewer);
// kInvalid unless the run has that seq.
Result<void> CheckAt(const State& state, std::optional<Seq> at);

// A transaction for the caller, which renews the lease of `epoch`. It writes the reply's members.
using Writing = std::function<Result<void>(Transaction&, json::Writer& reply)>;
Async<std::string> Write(Exchange& exchange, Epoch epoch, Engine::Weight weight,
                         const Writing& write, Runs::Erased erased = Runs::kRefuseErased);

// Takes the body, checks its JSON, and makes a request of it with `parse`.
template <class Request>
Async<Request> Parse(Exchange& exchange, Result<Request> (*parse)(json::Value)) {
  Result<Request> request;
  const auto read = [&] {
    const auto document = json::Document::Parse(std::exchange(exchange.body, {}));
    request = document ? parse(document->root()) : Fail(document);
  };
  if (exchange.weight() == Engine::kLight) {
    read();
  } else {
    const std::function<void()> work = std::cref(read);
    co_await exchange.engine.Offload(work);
  }
  co_return request;
}
// For a body that is read later, under the run's lock.
inline Result<std::string> KeepText(json::Value body) { return std::string(body.text()); }

// The object that has been begun, if its members could be written.
inline Result<std::string> FinishObject(json::Writer& out, const Result<void>& written) {
  if (!written) return Fail(written);
  return out.EndObject().Finish();
}
// Ends a page's list and its object, with the cursor to go on from: empty at the end.
std::string FinishPage(json::Writer& out, std::string_view cursor);

}  // namespace oncelog::service
