file(READ openapi.json OPENAPI)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS openapi.json)
configure_file(openapi.cc.in openapi.cc @ONLY)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/openapi.cc
  PROPERTIES COMPILE_OPTIONS -Wno-overlength-strings)

add_library(oncelog_server
  access.cc config.cc console.cc dispatch.cc http.cc query.cc routes.cc screen.cc searches.cc serve.cc
  tls.cc together.cc
  ${CMAKE_CURRENT_BINARY_DIR}/openapi.cc)
target_compile_definitions(oncelog_server PUBLIC ONCELOG_VERSION="${PROJECT_VERSION}")
target_link_libraries(oncelog_server
  PUBLIC oncelog_service
  PRIVATE oncelog_console Boost::url OpenSSL::SSL spdlog::spdlog tomlplusplus::tomlplusplus)
