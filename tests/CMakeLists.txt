find_package(GTest REQUIRED)

add_executable(oncelog_tests
  json_test.cc log_conformance_test.cc property_test.cc provider_rules.cc provider_rules_test.cc
  random_history.cc rig.cc rocks_log_test.cc scenario_test.cc service_test.cc)
target_compile_definitions(oncelog_tests PRIVATE
  ONCELOG_SCENARIOS="${CMAKE_CURRENT_SOURCE_DIR}/scenarios")
# Test code need not be fast, and it compiles several times quicker this way.
target_compile_options(oncelog_tests PRIVATE -O0)
target_link_libraries(oncelog_tests PRIVATE
  oncelog_cli GTest::gmock_main RocksDB::rocksdb-shared spdlog::spdlog)
add_test(NAME oncelog_tests COMMAND oncelog_tests)
