oncelog_part(log)
target_link_libraries(oncelog_log PUBLIC oncelog_schemas)

oncelog_part(rocks rocks)
target_link_libraries(oncelog_rocks
  PUBLIC oncelog_log
  PRIVATE spdlog::spdlog Threads::Threads)
# RocksDB counts each comparison in a thread-local, which in a shared library takes two calls.
if(ONCELOG_SANITIZE)
  target_link_libraries(oncelog_rocks PRIVATE RocksDB::rocksdb-shared)
else()
  get_target_property(rocksdb RocksDB::rocksdb LOCATION)
  target_link_libraries(oncelog_rocks PRIVATE ${rocksdb} bz2 lz4 snappy ${ZSTD} ZLIB::ZLIB)
endif()

add_subdirectory(postgres)
