#pragma once

#include <set>

#include "service/engine/exchange.h"

namespace oncelog::service {

// How many runs share one rewriting of the store's files.
inline constexpr std::size_t kErasedAtOnce = 1000;

Async<std::string> PostErase(Exchange& exchange);
// Several runs, which share one pass over the store's files.
Async<std::string> PostEraseMany(Exchange& exchange);

// Erases the run and those descendants in one batch.
Result<void> AddFamilyErased(Transaction& root, const std::set<std::string>& descendants,
                             std::string_view reason);
// Completes the erasures that are on the record, such as one that a crash cut short. One that fails
// stops no other, and its error comes at the end. It blocks, and is for the chores' thread.
Result<void> FinishErasures(Engine& engine);
// Keeps the first failure of many, with the run that it is of.
void KeepFirst(Result<void>& first, const std::string& run, const Result<void>& next);

}  // namespace oncelog::service
