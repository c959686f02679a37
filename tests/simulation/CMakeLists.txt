add_executable(oncelog_simulation
  ../rig.cc disk.cc disk_test.cc ledger.cc node.cc server.cc simulation.cc simulation_test.cc
  worker.cc)
target_compile_options(oncelog_simulation PRIVATE -O0)
target_link_libraries(oncelog_simulation PRIVATE
  oncelog_server GTest::gmock_main RocksDB::rocksdb-shared spdlog::spdlog)
add_test(NAME oncelog_simulation COMMAND oncelog_simulation)
