#pragma once

#include <rocksdb/db.h>

#include <memory>
#include <string>

#include "log/feed_cursor.h"
#include "log/rocks_log.h"

namespace oncelog::log::rocks {

struct Store {
  std::unique_ptr<rocksdb::DB> db;
  std::string id;
  Position last = 0;
};

// Opens or creates the database, and checks its format and the tail of its feed.
Result<Store> OpenStore(const RocksOptions& options);

}  // namespace oncelog::log::rocks
