#pragma once

#include "formats/rows.h"
#include "search/database.h"

// The index's table of turns and calls, which statistics sum and the list of calls reads.
namespace oncelog::search {

// The duration of a call that has none, which sorts below all others.
inline constexpr Millis kNoDuration = -1;

void CreateTallies(Database& database);

// The id of a text in the table `names`, or null for the empty one.
using Namer = std::function<Database::Value(std::string_view)>;
void Tally(Database& database, const Namer& name_of, std::int64_t run, const Event& event,
           const formats::Row& row);

// Gives those prices to the turns that have none stored.
void Reprice(Database& database, const prices::Prices& prices);

}  // namespace oncelog::search
