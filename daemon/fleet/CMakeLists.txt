pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)

add_library(allot_fleet STATIC
  admin.cpp agent.cpp clock.cpp etcd.cpp files.cpp forwarder.cpp invoicing.cpp membership.cpp member.cpp module.cpp
  overview.cpp pools.cpp records.cpp terms.cpp transaction.cpp watcher.cpp web.cpp)
set_target_properties(allot_fleet PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
allot_export_headers(allot_fleet PUBLIC)
target_compile_options(allot_fleet PRIVATE $<$<CONFIG:Release>:-O1>)  # off the hot path
target_link_libraries(allot_fleet PUBLIC allot_server PRIVATE absl::strings spdlog::spdlog OpenSSL::SSL PkgConfig::httplib)
