oncelog_part(client client)
target_link_libraries(oncelog_client PUBLIC oncelog_io PRIVATE spdlog::spdlog)

oncelog_part(sinks sinks)
target_link_libraries(oncelog_sinks
  PUBLIC oncelog_client
  PRIVATE oncelog_formats ${RDKAFKA} ${ZSTD} ZLIB::ZLIB spdlog::spdlog)

oncelog_part(mcp mcp)
target_link_libraries(oncelog_mcp PUBLIC oncelog_client PRIVATE oncelog_projector spdlog::spdlog)

oncelog_part(hook hook)
target_link_libraries(oncelog_hook PUBLIC oncelog_client)

# No library: nothing refers to a command, which lists itself, so the linker would leave it out.
file(GLOB commands CONFIGURE_DEPENDS bench/*.cc cli/*.cc cli/*/*.cc demo/*.cc)
add_executable(oncelog ${commands})
set_target_properties(oncelog PROPERTIES UNITY_BUILD_BATCH_SIZE 13)
set_source_files_properties(cli/command.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(oncelog
  PRIVATE oncelog_history oncelog_hook oncelog_mcp oncelog_server oncelog_sinks CLI11::CLI11 ${GIT2}
          ${ZSTD} ZLIB::ZLIB spdlog::spdlog)
# One thread frees much of what another allocates, which is slow in glibc. Sanitizers bring their own.
if(NOT ONCELOG_SANITIZE)
  find_library(JEMALLOC jemalloc REQUIRED)
  target_link_libraries(oncelog PRIVATE -Wl,--push-state,--no-as-needed ${JEMALLOC} -Wl,--pop-state)
endif()
