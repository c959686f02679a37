oncelog_part(engine engine engine/timed)
target_link_libraries(oncelog_engine
  PUBLIC oncelog_log oncelog_projector oncelog_recovery spdlog::spdlog
  PRIVATE prometheus-cpp::core)

oncelog_part(runs runs)
target_link_libraries(oncelog_runs PUBLIC oncelog_engine oncelog_formats)

oncelog_part(features features/*)
target_link_libraries(oncelog_features PUBLIC oncelog_runs oncelog_secrets PRIVATE ${CCTZ})

oncelog_part(feed feed)
target_link_libraries(oncelog_feed PUBLIC oncelog_runs oncelog_search PRIVATE oncelog_rocks)

oncelog_part(admin admin)
target_link_libraries(oncelog_admin PUBLIC oncelog_features oncelog_feed oncelog_postgres oncelog_rocks)

# Each file includes Asio, which is slow to compile.
set_target_properties(oncelog_engine oncelog_runs oncelog_features oncelog_admin
  PROPERTIES UNITY_BUILD_BATCH_SIZE 16)
