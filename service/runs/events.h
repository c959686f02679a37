#pragma once

#include "service/engine/exchange.h"

// Pages and streams of events, of one run or of the feed.
namespace oncelog::service {

// A run's events in `range`, or with no run the feed from `cursor`, of `range.type` or any.
struct EventQuery {
  std::string run;
  log::Range range;
  std::string cursor;
  std::size_t limit = kPageItemsDefault;
  std::string call = {};     // Only what is about this one.
  std::string prefix = {};   // Of the runs that the feed shows.
  bool internal = false;     // Whether it shows the server's own too.
  bool stream = false;       // Server-sent events.
  bool stored_form = false;  // FlatBuffers in place of JSON.
  // Adds to each event's JSON. It is told the run's version.
  void (*write_more)(json::Writer&, const Event&, Seq) = nullptr;
  // If set, gives what stands for each event up to the run's end, or nothing to leave it out.
  std::string (*until_end)(const Event&) = nullptr;
  // If set, gives each event's rows.
  std::function<Result<std::vector<std::string>>(const Event&)> rows = {};
};

// From the request's query and headers. A fault goes to the query's status.
EventQuery ReadEventQuery(Exchange& exchange);
// A page, for which it waits as long as the query's `wait_ms` while it would be empty; or a stream.
Async<std::string> ServeEvents(Exchange& exchange, EventQuery query);

Async<std::string> GetEvent(Exchange& exchange);

}  // namespace oncelog::service
