oncelog_part(base)
target_include_directories(oncelog_base PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(oncelog_base
  PUBLIC Boost::headers fmt::fmt tl::expected
  PRIVATE ${CCTZ} ${UTF8PROC} ${XXHASH} OpenSSL::Crypto simdjson::simdjson)
# For SHA256_Init and its kin.
target_compile_definitions(oncelog_base PRIVATE OPENSSL_SUPPRESS_DEPRECATED)
# Asio keeps two frames of coroutines for reuse, which serves nobody among many requests.
target_compile_definitions(oncelog_base PUBLIC BOOST_ASIO_DISABLE_AWAITABLE_FRAME_RECYCLING)

# Apart, so that the pure parts cannot link it.
oncelog_part(io io)
target_link_libraries(oncelog_io
  PUBLIC oncelog_base Threads::Threads
  PRIVATE Boost::url OpenSSL::SSL)
