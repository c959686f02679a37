#pragma once

#include <map>
#include <span>
#include <vector>

#include "base/async.h"
#include "base/json_writer.h"
#include "log/log.h"
#include "projector/draft.h"
#include "projector/transcript/transcript.h"
#include "projector/views.h"

namespace oncelog::service {

class Engine;
class History;
class Transaction;
struct Exchange;
struct Staged;

using projector::Call;
using projector::CallState;
using projector::Draft;
using projector::State;
using projector::Viewpoint;

// Who may use a route. Its {run} must also be within the token's prefix.
struct Access {
  unsigned scopes = 0;  // Any one of them. 0: any token.
  bool whole_store = false;
  bool servers_runs = false;  // It may change one of the server's own runs.
  bool waits = false;         // Though it is no GET, so its token is checked again afterwards.
  bool any_thread =
      false;  // It uses nothing but Transact, and so need not be on the engine's thread.
};

struct Route {
  std::string_view method;
  std::string_view path;
  Access access;
  Async<std::string> (*handle)(Exchange&);
  std::vector<std::string_view> parameters = {};  // Of the query. Any other is refused.
};

// The first letter of a feature's index entries, and what an erasure does about them.
struct Table {
  enum Erasure : std::uint8_t {
    kNothing,
    kDelete,  // The letter is followed by a run, whose entries are deleted with it.
    kScrub,   // The entries that a run's erasure has changed must leave the store's files.
  };
  char letter;
  Erasure erasure = kNothing;
};

// What a feature adds to the engine. Each member is optional.
struct Feature {
  std::vector<Route> routes = {};
  std::vector<Table> tables = {};
  // Makes its parts, and adds its jobs and listeners.
  void (*start)(Engine&) = nullptr;

  // These run under the run's lock, and may look at other runs. A replay has none of them, so what
  // they decide must go on the record.
  // May refuse the draft, note a decision in its header, or add events before it.
  Result<void> (*before)(Transaction&, Draft&) = nullptr;
  // May add events, to other runs too.
  Result<void> (*after)(Transaction&, const Event&) = nullptr;
  Result<void> (*after_batch)(Transaction&, Epoch) = nullptr;
  // Before the attempt that a request for a step may make. The call may be older than `intent`.
  Result<void> (*asked)(Transaction&, std::string_view call, const Draft& intent) = nullptr;

  // Index entries, which are rebuilt with these two: for an event, which has closed or changed
  // those closed calls; and for a run that goes from one state to another.
  Result<void> (*index)(const History&, const State&, const Event&, const std::vector<Call>& closed,
                        Staged&) = nullptr;
  void (*changes)(std::string_view run, const State& before, const State& after,
                  std::vector<log::Entry>&) = nullptr;

  // Views. `prefix` is that of the runs that the reader may see.
  Result<void> (*look_outside)(const History&, const State&, std::string_view prefix,
                               projector::Outside&) = nullptr;
  Result<void> (*write_view)(json::Writer&, const History&, const Viewpoint&,
                             std::string_view prefix) = nullptr;
  Result<void> (*transcript)(const History&, const State&, projector::Transcript&) = nullptr;

  // When it next has something to do for a run by itself, or 0; and doing all that is due.
  Millis (*due_at)(std::string_view run, const State&) = nullptr;
  Result<void> (*do_due)(Transaction&) = nullptr;

  // Before run.erased is added; and whether retention must leave the run.
  Result<void> (*erase)(Transaction&, std::string_view reason) = nullptr;
  Result<bool> (*spares)(Transaction&) = nullptr;
};

// In the order in which their hooks run.
using Features = std::span<const Feature* const>;

// Calls one hook of each feature that has it, up to the first that fails.
template <class... Parameters>
Result<void> CallEach(Features features, Result<void> (*Feature::*hook)(Parameters...),
                      std::type_identity_t<Parameters>... arguments) {
  for (const Feature* feature : features) {
    if (feature->*hook == nullptr) continue;
    if (auto done = (feature->*hook)(arguments...); !done) return done;
  }
  return {};
}

}  // namespace oncelog::service
