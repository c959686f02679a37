oncelog_part(secrets .)
target_link_libraries(oncelog_secrets PUBLIC oncelog_projector PRIVATE ${RE2})
