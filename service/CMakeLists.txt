add_library(oncelog_service
  append.cc engine.cc findings.cc history.cc indexes.cc leases.cc metrics.cc news.cc pages.cc
  reindex.cc restore.cc runs.cc service.cc service_reads.cc service_recovery.cc
  transaction.cc transcripts.cc transfer.cc)
target_link_libraries(oncelog_service
  PUBLIC oncelog_formats oncelog_log oncelog_projector oncelog_recovery
  PRIVATE prometheus-cpp::core spdlog::spdlog)
