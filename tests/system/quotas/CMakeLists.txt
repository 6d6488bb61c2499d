allot_test(quotas_test
  SOURCES answers_test.cpp counts_test.cpp live_test.cpp policy_test.cpp reconcile_test.cpp waiting_test.cpp
  LIBRARIES allot_client allot_test_support Threads::Threads)
