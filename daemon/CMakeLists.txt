add_subdirectory(config)
add_subdirectory(http)
add_subdirectory(metering)
add_subdirectory(engine)
add_subdirectory(core)
add_subdirectory(control)

find_package(CLI11 REQUIRED)
add_executable(allotd main.cpp)
target_compile_definitions(allotd PRIVATE ALLOT_VERSION="${PROJECT_VERSION}")
# Not -O0: the linker keeps this file's copy of each std::string function, for the whole program.
target_compile_options(allotd PRIVATE $<$<NOT:$<CONFIG:Debug,None>>:-O1>)
target_link_libraries(allotd PRIVATE allot_server CLI11::CLI11 spdlog::spdlog)
install(TARGETS allotd)
