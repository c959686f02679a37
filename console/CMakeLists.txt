set(files index.html console.js console.css icon.svg)
list(TRANSFORM files PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*)
add_custom_command(OUTPUT ${files}
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/build ${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS build package-lock.json ${sources}
  COMMENT "Building the console")

configure_file(embed.cc.in embed.cc @ONLY)
add_library(oncelog_console ${CMAKE_CURRENT_BINARY_DIR}/embed.cc ${files})
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/embed.cc PROPERTIES OBJECT_DEPENDS "${files}")
set_target_properties(oncelog_console PROPERTIES UNITY_BUILD OFF)
