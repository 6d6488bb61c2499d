allot_test(metering_test SOURCES fair_queue_test.cpp ingest_priority_test.cpp service_test.cpp LIBRARIES allot_metering fmt::fmt)
