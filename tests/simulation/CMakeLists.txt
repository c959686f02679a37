add_executable(oncelog_simulation
  disk.cc disk_test.cc ledger.cc node.cc office.cc server.cc simulation.cc
  simulation_test.cc worker.cc)
target_link_libraries(oncelog_simulation PRIVATE
  oncelog_rig GTest::gmock_main RocksDB::rocksdb-shared)
add_test(NAME oncelog_simulation COMMAND oncelog_simulation)
