oncelog_part(log)
target_link_libraries(oncelog_log PUBLIC oncelog_schemas)

# Linked in, since it counts each comparison in a thread-local, which costs a shared library two calls.
add_library(oncelog_rocksdb INTERFACE)
if(ONCELOG_SANITIZE)
  target_link_libraries(oncelog_rocksdb INTERFACE RocksDB::rocksdb-shared)
else()
  get_target_property(rocksdb RocksDB::rocksdb LOCATION)
  target_link_libraries(oncelog_rocksdb INTERFACE ${rocksdb} bz2 lz4 snappy ${ZSTD} ZLIB::ZLIB)
endif()

oncelog_part(rocks rocks)
target_link_libraries(oncelog_rocks
  PUBLIC oncelog_log
  PRIVATE oncelog_rocksdb spdlog::spdlog Threads::Threads)

add_subdirectory(postgres)
