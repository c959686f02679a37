add_library(oncelog_history
  claude_code.cc codex.cc content.cc message_list.cc pi.cc recorder.cc)
target_link_libraries(oncelog_history PUBLIC oncelog_formats)
