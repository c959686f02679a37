#pragma once

#include "service/engine/exchange.h"

// A client's batch of events.
namespace oncelog::service {

// projector::WriteCall, by the call's id.
Result<void> WriteCallNamed(json::Writer& out, const History& history, const Viewpoint& view,
                            std::string_view id);

// Whether the reply is to repeat the inputs and results that the client has sent.
bool WantsEcho(Exchange& exchange);

Async<std::string> PostEvents(Exchange& exchange);

// Reads an id that a client may give to an event.
std::string ReadEventId(Fields& fields, std::string_view name, Fields::Need need);
// Adds the view that explains a not_callable.
Failure WithCallView(const Transaction& transaction, std::string_view id, Error error);
// The same, and names the event.
Failure Refusal(const Transaction& transaction, const Draft& draft, Error error);

}  // namespace oncelog::service
