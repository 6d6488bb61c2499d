allot_test(metering_system_test
  SOURCES commands_test.cpp focus_test.cpp http_test.cpp metered_quota_test.cpp month_end_test.cpp
          peers_test.cpp quota_usage_test.cpp tables_test.cpp upgrade_test.cpp
  LIBRARIES allot_test_support allot_client allot_ledger_crypto absl::strings absl::time fmt::fmt PkgConfig::httplib)
