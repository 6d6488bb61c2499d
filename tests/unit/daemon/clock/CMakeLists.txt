allot_test(clock_test SOURCES wall_clock_test.cpp LIBRARIES allot_clock)
