pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)

allot_test(monitor_test
  SOURCES cause_test.cpp choice_test.cpp connections_test.cpp flood_test.cpp metrics_test.cpp package_test.cpp
          page_test.cpp service_test.cpp terminal_test.cpp unit_test.cpp
  LIBRARIES allot_test_support allot_client allot_ledger_crypto allot_monitor absl::strings fmt::fmt PkgConfig::httplib PkgConfig::seccomp)
target_compile_definitions(monitor_test PRIVATE
  ALLOT_BINARY_DIR="${PROJECT_BINARY_DIR}" ALLOT_FAKETIME="${ALLOT_FAKETIME}" ALLOT_SANITIZE="${ALLOT_SANITIZE}")
