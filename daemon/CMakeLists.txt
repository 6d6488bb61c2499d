add_subdirectory(config)
add_subdirectory(http)
add_subdirectory(metering)
add_subdirectory(engine)
add_subdirectory(core)
add_subdirectory(control)

find_package(CLI11 REQUIRED)
add_executable(allotd main.cpp)
target_compile_definitions(allotd PRIVATE ALLOT_VERSION="${PROJECT_VERSION}")
target_compile_options(allotd PRIVATE -O0)  # start-up code, and CLI11 is slow to optimise
target_link_libraries(allotd PRIVATE allot_server CLI11::CLI11 spdlog::spdlog)
install(TARGETS allotd)
