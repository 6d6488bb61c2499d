add_library(allot_domains STATIC door.cpp hosting.cpp leftovers.cpp old_files.cpp pools.cpp site_routes.cpp)
allot_export_headers(allot_domains PUBLIC)
target_compile_options(allot_domains PRIVATE $<$<CONFIG:Release>:-O1>)  # off the hot path
target_link_libraries(allot_domains PUBLIC allot_server PRIVATE spdlog::spdlog)
