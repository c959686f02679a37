set(table ${CMAKE_CURRENT_BINARY_DIR}/table.json)
add_custom_command(OUTPUT ${table} ${CMAKE_CURRENT_BINARY_DIR}/NOTICE
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/build ${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS build table.js package-lock.json
  COMMENT "Writing the table of prices")

configure_file(embed.cc.in embed.cc @ONLY)
add_library(oncelog_prices prices.cc ${CMAKE_CURRENT_BINARY_DIR}/embed.cc ${table})
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/embed.cc PROPERTIES OBJECT_DEPENDS ${table})
set_target_properties(oncelog_prices PROPERTIES UNITY_BUILD OFF)
target_link_libraries(oncelog_prices PUBLIC oncelog_base)
