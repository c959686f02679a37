#pragma once

#include "formats/rows.h"
#include "service/engine/engine.h"

namespace oncelog::service {

struct Derived {
  std::vector<formats::Row> rows;
  std::string tool;               // Of the call that the event names.
  std::vector<std::string> json;  // The public rows, if asked for.
};

// Works out the rows of one of the feed's events, by replaying its run beside the reader. The state
// at which a reader stands stays in the cache, so each event costs one step. It blocks.
// Nothing for an event that an erasure has overtaken.
Result<Derived> ReadRows(Engine& engine, const Event& event, const prices::Prices& prices,
                         bool as_json);

}  // namespace oncelog::service
