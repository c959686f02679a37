#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json_writer.h"
#include "formats/charges.h"
#include "formats/deeds.h"

// Flat facts about turns, calls and runs, for statistics and sinks. See docs/reference/sinks.md.
namespace oncelog::formats {

// When the event happened: for an imported one, the time that its source gave, if it gave one.
std::optional<Millis> OwnTime(const Event& event);
// The same, unless it was only guessed, and so can measure no duration.
std::optional<Millis> ExactTime(const Event& event);

struct Row {
  // The last two are for the index alone: a new call, and another state of an open one.
  enum Table : std::uint8_t { kTurns, kCalls, kDoubts, kRuns, kIntents, kChanges };

  bool is_public() const { return table < kIntents; }

  Table table = kTurns;
  std::optional<Millis> started_at = {};
  std::optional<Millis> doubt_at = {};
  bool timed = true;  // Unless the time from its start says nothing of how long it took.
  Seq turn = 0;
  std::string model = {};
  bool continues = false;  // It is a later piece of a turn, or a model.usage.
  fb::Stop stop = fb::Stop::none;
  projector::Charge charge = {};
  bool floating = false;  // No price was stored with it, so it has the one now in force.
  projector::Call call = {};
  Deed deed = {};
};

// What rows need to know of the state that an event found.
struct Prior {
  explicit Prior(const projector::State& state);

  projector::Turn turn;
  std::vector<std::pair<Step, projector::CallState>> calls;
};

// Whether an event of that kind can make a row, or names a call.
bool BearsOnRows(fb::Kind kind);

// The rows of the event that led to the state that `models` views, and for which Apply returned
// `closed`.
Result<std::vector<Row>> RowsOf(const Prior& prior, const Event& event,
                                const std::vector<projector::Call>& closed,
                                const ModelFinder& models, const prices::Prices& prices);

std::string RowJson(const Row& row, const Event& event, const projector::State& state);

}  // namespace oncelog::formats
