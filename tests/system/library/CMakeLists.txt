allot_test(library_test
  SOURCES
    access_test.cpp
    container_test.cpp
    disk_test.cpp
    growth_test.cpp
    hold_test.cpp
    hot_path_test.cpp
    interruption_test.cpp
    key_test.cpp
    reattach_test.cpp
    reserve_test.cpp
    restart_test.cpp
    sandbox.cpp
    stray_write_test.cpp
    support.cpp
    upgrade_test.cpp
  LIBRARIES allot_harness allot_client allot_control)
