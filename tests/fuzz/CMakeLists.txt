add_executable(oncelog_fuzz pure_run.cc targets.cc)
target_link_libraries(oncelog_fuzz PRIVATE oncelog_history oncelog_log)
target_link_options(oncelog_fuzz PRIVATE -fsanitize=fuzzer)
