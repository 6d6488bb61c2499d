add_subdirectory(quotas)
add_subdirectory(storm)
add_subdirectory(soak)
add_subdirectory(metering)
add_subdirectory(library)
add_subdirectory(domains)
add_subdirectory(fleet)
add_subdirectory(monitor)
add_subdirectory(languages)

allot_test(system_test
  SOURCES
    admin_test.cpp
    cli_test.cpp
    command_costs_test.cpp
    install_test.cpp
    ledger_test.cpp
    replay_test.cpp
    run_test.cpp
  LIBRARIES allot_test_support allot_command_costs)
add_dependencies(system_test allot_demo)
if(TARGET allot-envoy)  # `cmake --install` needs it
  add_dependencies(system_test allot-envoy)
  add_dependencies(monitor_test allot-envoy)
endif()
target_compile_definitions(system_test PRIVATE
  ALLOT_BINARY_DIR="${PROJECT_BINARY_DIR}" ALLOT_LIBDIR="${CMAKE_INSTALL_LIBDIR}" ALLOT_SANITIZE="${ALLOT_SANITIZE}")
