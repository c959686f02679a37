oncelog_part(recovery)
target_link_libraries(oncelog_recovery
  PUBLIC oncelog_io oncelog_projector
  PRIVATE spdlog::spdlog)
