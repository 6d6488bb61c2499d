allot_test(quotas_test
  SOURCES live_test.cpp policy_test.cpp reconcile_test.cpp waiting_test.cpp
  LIBRARIES allot_client allot_harness Threads::Threads)
