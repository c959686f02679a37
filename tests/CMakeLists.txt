find_package(GTest REQUIRED)

# Test code need not be fast, and it compiles several times quicker this way.
add_compile_options(-O0)

oncelog_part(rig support)
target_link_libraries(oncelog_rig PUBLIC oncelog_http oncelog_runs GTest::gmock_main)
add_library(oncelog_whole_rig OBJECT support/engines/whole.cc)
target_link_libraries(oncelog_whole_rig PUBLIC oncelog_rig oncelog_server oncelog_rocksdb)

# The core's tests run twice: on the whole server, and on an engine that no feature is linked to.
file(GLOB core_sources CONFIGURE_DEPENDS projector/scenario_test.cc service/engine/*_test.cc)
add_library(oncelog_core_cases OBJECT ${core_sources})
target_link_libraries(oncelog_core_cases PUBLIC oncelog_rig)
target_compile_definitions(oncelog_core_cases PRIVATE
  ONCELOG_SCENARIOS="${CMAKE_CURRENT_SOURCE_DIR}/scenarios")
add_executable(oncelog_core_tests support/engines/core.cc)
target_link_libraries(oncelog_core_tests PRIVATE oncelog_core_cases)
add_test(NAME oncelog_core_tests COMMAND oncelog_core_tests)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cc)
list(FILTER sources EXCLUDE REGEX "/simulation/[^/]+$")
list(REMOVE_ITEM sources ${core_sources})
add_executable(oncelog_tests ${sources})
target_link_libraries(oncelog_tests PRIVATE oncelog_core_cases oncelog_whole_rig)
add_test(NAME oncelog_tests COMMAND oncelog_tests)

add_subdirectory(simulation)
