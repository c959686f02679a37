add_library(oncelog_search database.cc event_text.cc index.cc queries.cc words.cc)
target_link_libraries(oncelog_search
  PUBLIC oncelog_formats oncelog_log
  PRIVATE ${UTF8PROC} SQLite::SQLite3)
