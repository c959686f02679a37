#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json_writer.h"
#include "formats/charges.h"

// Flat facts about turns, calls and runs, for statistics and sinks. See docs/reference/sinks.md.
namespace oncelog::formats {

// When the event happened: for an imported one, the time that its source gave, if it gave one.
std::optional<Millis> OwnTime(const Event& event);

struct Row {
  // Intents are for the index alone.
  enum Table : std::uint8_t { kTurns, kCalls, kDoubts, kRuns, kIntents };

  Table table = kTurns;
  std::optional<Millis> started_at = {};
  std::optional<Millis> doubt_at = {};
  Seq turn = 0;
  std::string model = {};
  bool continues = false;
  fb::Stop stop = fb::Stop::none;
  projector::Usage usage = {};
  projector::Call call = {};
};

// What rows need to know of the state that an event found.
struct Prior {
  Prior(const projector::State& state, bool turn_continues);

  projector::Turn turn;
  bool continues;  // The open turn was reopened.
  std::vector<std::pair<Step, projector::CallState>> calls;
};

// Whether an event of that kind can make a row, or names a call.
bool BearsOnRows(fb::Kind kind);

// The rows of the event that led to the view's state, and for which Apply returned `closed`.
Result<std::vector<Row>> RowsOf(const Prior& prior, const Event& event,
                                const std::vector<projector::Call>& closed,
                                const projector::Viewpoint& view, const AgentBefore& agent_before);

std::string RowJson(const Row& row, const Event& event, const projector::State& state);

}  // namespace oncelog::formats
