allot_test(config_test SOURCES config_test.cpp nesting_test.cpp price_list_test.cpp refusal_test.cpp window_test.cpp
  LIBRARIES allot_config)
