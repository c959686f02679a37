add_library(oncelog_projector
  apply.cc call.cc cursor.cc draft.cc fence.cc intent.cc snapshot.cc state.cc transcript.cc
  turns.cc views.cc)
target_link_libraries(oncelog_projector PUBLIC oncelog_schemas)
