allot_test(billing_test
  SOURCES archive_test.cpp charge_test.cpp credit_test.cpp event_test.cpp format_test.cpp intake_test.cpp
          invoice_test.cpp lump_sums_test.cpp money_test.cpp open_items_test.cpp property_test.cpp rating_test.cpp
          storage_test.cpp totals_test.cpp
  LIBRARIES allot_billing_ingest allot_billing_invoice allot_config allot_crashable_disk absl::strings fmt::fmt)
