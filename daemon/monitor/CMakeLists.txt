add_library(allot_monitor STATIC module.cpp)
allot_export_headers(allot_monitor PUBLIC)
target_compile_options(allot_monitor PRIVATE $<$<CONFIG:Release>:-O1>)  # off the hot path
target_link_libraries(allot_monitor PUBLIC allot_server PRIVATE spdlog::spdlog)
