add_library(oncelog_service
  append.cc caller.cc engine.cc erasure.cc findings.cc history.cc indexes.cc leases.cc metrics.cc
  news.cc pages.cc reindex.cc restore.cc runs.cc service.cc service_chores.cc service_reads.cc
  service_recovery.cc transaction.cc transcripts.cc transfer.cc tree.cc verify_export.cc
  verify_store.cc)
target_link_libraries(oncelog_service
  PUBLIC oncelog_formats oncelog_log oncelog_projector oncelog_recovery
  PRIVATE prometheus-cpp::core spdlog::spdlog)
