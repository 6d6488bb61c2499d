pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)

allot_test(monitor_test
  SOURCES choice_test.cpp flood_test.cpp metrics_test.cpp package_test.cpp page_test.cpp service_test.cpp terminal_test.cpp
  LIBRARIES allot_harness allot_client allot_crypto allot_monitor absl::strings fmt::fmt PkgConfig::httplib)
target_compile_definitions(monitor_test PRIVATE
  ALLOT_BINARY_DIR="${PROJECT_BINARY_DIR}" ALLOT_SANITIZE="${ALLOT_SANITIZE}")
