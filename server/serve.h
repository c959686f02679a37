#pragma once

#include "base/result.h"
#include "server/config.h"

namespace oncelog::server {

// Call it first: standard output is for a command's result.
void LogToStandardError();

// Serves until SIGTERM or SIGINT, then finishes what is under way. When ready it prints
// "listening on URL" on standard output. `reindex` rebuilds snapshots and indexes first.
// SIGHUP reads the configuration's file again.
Result<void> Serve(Config config, bool reindex);

}  // namespace oncelog::server
