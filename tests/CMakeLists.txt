find_package(GTest REQUIRED)

# Test code need not be fast, and it compiles several times quicker this way.
add_compile_options(-O0)

add_library(oncelog_rig rig.cc)
target_link_libraries(oncelog_rig PUBLIC oncelog_server spdlog::spdlog)

add_executable(oncelog_tests
  clock_test.cc json_test.cc log_conformance_test.cc merkle_test.cc property_test.cc provider_rules.cc
  provider_rules_test.cc random_history.cc rocks_log_test.cc scenario_test.cc service_test.cc
  snapshot_test.cc verify_test.cc)
target_compile_definitions(oncelog_tests PRIVATE
  ONCELOG_SCENARIOS="${CMAKE_CURRENT_SOURCE_DIR}/scenarios")
target_link_libraries(oncelog_tests PRIVATE oncelog_rig GTest::gmock_main RocksDB::rocksdb-shared)
add_test(NAME oncelog_tests COMMAND oncelog_tests)

add_subdirectory(simulation)
