#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "base/json_writer.h"
#include "base/result.h"
#include "projector/cursor.h"
#include "projector/state.h"

// The JSON that clients see. docs/reference/api.md has the shapes.
namespace oncelog::projector {

// How a view gets at the bodies that the state leaves out: the run's event with that seq.
using EventReader = std::function<Result<Event>(Seq)>;

// A run's state at one moment.
struct Viewpoint {
  const State& state;
  Millis now;
  EventReader read;
  Outside outside = {};
  // Whether the server's configuration has a probe for a tool. Null if that is not known.
  std::function<bool(std::string_view tool)> has_probe = {};
  // Set for a reader that wants no echo: of the inputs that it gave, or of these results of its
  // own.
  std::optional<std::span<const Seq>> sent = {};
};

// Each writes members into an object that the caller has begun, so that replies can add their own.
void WriteEvent(json::Writer& out, const Event& event);
Result<void> WriteCall(json::Writer& out, const Viewpoint& view, const Call& call);
Result<void> WriteRun(json::Writer& out, const Viewpoint& view, std::string_view run);
void WriteCursor(json::Writer& out, const Viewpoint& view);
void WriteUsage(json::Writer& out, std::string_view name, const Usage& usage);
void WriteLabels(json::Writer& out, const State& state);

// Writes the member `name`: a list of the calls' views.
Result<void> WriteCalls(json::Writer& out, std::string_view name, const Viewpoint& view,
                        std::span<const Call> calls);

}  // namespace oncelog::projector
