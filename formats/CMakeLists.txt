add_library(oncelog_formats
  anthropic.cc conversation.cc cut.cc gemini.cc openai_chat.cc openai_responses.cc provider.cc
  reply.cc response.cc rows.cc)
target_link_libraries(oncelog_formats PUBLIC oncelog_projector)

add_subdirectory(history)
