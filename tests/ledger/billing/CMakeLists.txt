allot_test(billing_test
  SOURCES event_test.cpp format_test.cpp intake_test.cpp invoice_test.cpp money_test.cpp storage_test.cpp
  LIBRARIES allot_billing allot_config allot_crashable_disk absl::strings fmt::fmt)
