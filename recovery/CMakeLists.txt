add_library(oncelog_recovery decision.cc prober.cc watchdog.cc)
target_link_libraries(oncelog_recovery
  PUBLIC oncelog_io oncelog_projector
  PRIVATE spdlog::spdlog)
