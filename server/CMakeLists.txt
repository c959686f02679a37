include(openapi.cmake)

# HTTP, and the way to the routes of whatever features an engine has.
add_library(oncelog_http access.cc config.cc config_tools.cc connections.cc console.cc dispatch.cc
  http.cc screen.cc tls.cc together.cc wire.cc)
target_link_libraries(oncelog_http
  PUBLIC oncelog_engine oncelog_secrets
  PRIVATE oncelog_console Boost::url OpenSSL::SSL tomlplusplus::tomlplusplus)

add_library(oncelog_server app.cc serve.cc)
target_compile_definitions(oncelog_server PUBLIC ONCELOG_VERSION="${PROJECT_VERSION}")
target_link_libraries(oncelog_server
  PUBLIC oncelog_admin oncelog_http
  PRIVATE oncelog_openapi)
