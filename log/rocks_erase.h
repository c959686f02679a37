#pragma once

#include "log/rocks_store.h"
#include "log/rocks_writer.h"

// Log::Erase and Log::Scrub on RocksDB.
namespace oncelog::log::rocks {

Result<void> Erase(Store& store, Writer& writer, const std::string& run,
                   const std::vector<std::string>& entry_prefixes);

Result<void> Scrub(Store& store, Writer& writer, const std::vector<std::string>& runs,
                   const std::vector<std::string>& entry_prefixes);

}  // namespace oncelog::log::rocks
