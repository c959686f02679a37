file(READ schema.sql SCHEMA)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS schema.sql)
configure_file(schema.cc.in schema.cc @ONLY)

add_library(oncelog_postgres connection.cc database.cc log.cc writer.cc ${CMAKE_CURRENT_BINARY_DIR}/schema.cc)
target_link_libraries(oncelog_postgres PUBLIC oncelog_log PRIVATE PostgreSQL::PostgreSQL spdlog::spdlog)
