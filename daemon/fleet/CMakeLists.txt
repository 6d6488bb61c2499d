add_library(allot_fleet STATIC module.cpp)
allot_export_headers(allot_fleet PUBLIC)
target_compile_options(allot_fleet PRIVATE $<$<CONFIG:Release>:-O1>)  # off the hot path
target_link_libraries(allot_fleet PUBLIC allot_server PRIVATE spdlog::spdlog)
