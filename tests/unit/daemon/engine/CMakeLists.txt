find_package(rapidcheck REQUIRED)

allot_test(engine_test
  SOURCES
    drain_test.cpp
    fairness_test.cpp
    key_archive_test.cpp
    kinds_test.cpp
    lending_test.cpp
    lent_policy_test.cpp
    model_test.cpp
    operating_test.cpp
    override_test.cpp
    policy_model_test.cpp
    rate_test.cpp
    reconcile_test.cpp
    refusal_test.cpp
    rig.cpp
    shard_test.cpp
    template_test.cpp
    threshold_test.cpp
    window_change_test.cpp
    window_test.cpp
  LIBRARIES allot_crashable_disk allot_reconcile rapidcheck spdlog::spdlog)
set_target_properties(engine_test PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
