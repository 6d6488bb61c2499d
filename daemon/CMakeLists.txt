# Each uses only those before it.
foreach(folder IN ITEMS clock config http socket etcd lending metering engine runtime reconcile admin metering_link domains
                        tenants webhooks orders gateway fleet monitor)
  add_subdirectory(${folder})
endforeach()

add_executable(allotd main.cpp service.cpp)
target_compile_definitions(allotd PRIVATE ALLOT_VERSION="${PROJECT_VERSION}")
# Not -O0: the linker keeps this file's copy of each std::string function, for the whole program.
target_compile_options(allotd PRIVATE $<$<NOT:$<CONFIG:Debug,None>>:-O1>)
target_link_libraries(allotd PRIVATE allot_gateway allot_webhooks allot_fleet allot_monitor CLI11::CLI11 spdlog::spdlog)
install(TARGETS allotd)
