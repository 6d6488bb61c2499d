add_library(allot_http STATIC connection.cpp message.cpp router.cpp server.cpp)
set_target_properties(allot_http PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
# Beast is slow to optimise, and a request's time goes to its body and the disk.
target_compile_options(allot_http PRIVATE $<$<CONFIG:Release>:-O1>)
allot_export_headers(allot_http PUBLIC)
target_link_libraries(allot_http PUBLIC allot_config PRIVATE allot_billing absl::strings fmt::fmt OpenSSL::SSL Threads::Threads)
