allot_test(domains_test
  SOURCES ../library/support.cpp admin_test.cpp harm_test.cpp http_test.cpp isolation_test.cpp pool_test.cpp
  LIBRARIES allot_test_support allot_client allot_control allot_ledger_crypto absl::strings fmt::fmt PkgConfig::httplib)
target_include_directories(domains_test PRIVATE ${PROJECT_SOURCE_DIR})
