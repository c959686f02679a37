find_program(FLATC flatc REQUIRED)
add_custom_command(
  OUTPUT event_generated.h snapshot_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums --gen-object-api --gen-compare
          ${CMAKE_CURRENT_SOURCE_DIR}/event.fbs ${CMAKE_CURRENT_SOURCE_DIR}/snapshot.fbs
  DEPENDS event.fbs snapshot.fbs)
add_custom_target(oncelog_generated DEPENDS event_generated.h snapshot_generated.h)

add_library(oncelog_schemas event.cc)
add_dependencies(oncelog_schemas oncelog_generated)
target_include_directories(oncelog_schemas SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(oncelog_schemas PUBLIC oncelog_base)
