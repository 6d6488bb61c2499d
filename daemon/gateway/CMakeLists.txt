add_library(allot_gateway STATIC answers.cpp module.cpp orders.cpp relay.cpp)
allot_export_headers(allot_gateway PUBLIC)
target_compile_options(allot_gateway PRIVATE $<$<CONFIG:Release>:-O1>)  # off the hot path
target_link_libraries(allot_gateway PUBLIC allot_domains PRIVATE allot_name spdlog::spdlog)
