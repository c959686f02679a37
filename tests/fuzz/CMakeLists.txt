add_executable(oncelog_fuzz pure_run.cc targets.cc
  ${PROJECT_SOURCE_DIR}/tools/cli/copy/import_format.cc ${PROJECT_SOURCE_DIR}/tools/cli/record_file.cc)
target_link_libraries(oncelog_fuzz PRIVATE oncelog_history oncelog_log ${ZSTD} ZLIB::ZLIB)
target_link_options(oncelog_fuzz PRIVATE -fsanitize=fuzzer)
