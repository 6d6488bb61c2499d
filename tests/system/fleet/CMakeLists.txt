add_executable(fleet_test
  ask_queue_test.cpp billing_test.cpp config_test.cpp credit_test.cpp domains_test.cpp etcd_test.cpp fault_test.cpp
  new_billing_host_test.cpp new_window_test.cpp operating_test.cpp plans_test.cpp prices_test.cpp records_test.cpp
  sharing_test.cpp stopping_test.cpp tenants_test.cpp true_ups_test.cpp)
allot_export_headers(fleet_test PRIVATE)
target_compile_options(fleet_test PRIVATE -O0)
target_compile_definitions(fleet_test PRIVATE ALLOT_SOURCE_DIR="${PROJECT_SOURCE_DIR}" ALLOT_FAKETIME="${ALLOT_FAKETIME}")
target_link_libraries(fleet_test PRIVATE allot_test_support allot_fleet allot_client allot_control absl::strings PkgConfig::httplib GTest::gmock GTest::gtest_main)

# A process for each group, not each test, as a group's tests share one cluster.
add_test(NAME Fleet.Sharing COMMAND fleet_test --gtest_filter=FleetSharing.*:FleetOperating.*:FleetTenants.*)
add_test(NAME Fleet.Faults COMMAND fleet_test --gtest_filter=FleetFault.*)
add_test(NAME Fleet.Plans COMMAND fleet_test --gtest_filter=FleetPlans.*)
add_test(NAME Fleet.Credit COMMAND fleet_test --gtest_filter=FleetCredit.*)
add_test(NAME Fleet.Prices COMMAND fleet_test --gtest_filter=FleetPrices.*)
add_test(NAME Fleet.TrueUps COMMAND fleet_test --gtest_filter=FleetTrueUps.*)
add_test(NAME Fleet.NewBillingHost COMMAND fleet_test --gtest_filter=FleetNewBillingHost.*)
add_test(NAME Fleet.NewWindow COMMAND fleet_test --gtest_filter=FleetNewWindow.*)
add_test(NAME Fleet.Rest COMMAND fleet_test
         --gtest_filter=-FleetSharing.*:FleetOperating.*:FleetTenants.*:FleetFault.*:FleetPlans.*:FleetCredit.*:FleetPrices.*:FleetTrueUps.*:FleetNewBillingHost.*:FleetNewWindow.*)
foreach(group IN ITEMS Sharing Faults Plans Credit Prices TrueUps NewBillingHost NewWindow Rest)
  set_tests_properties(Fleet.${group} PROPERTIES TIMEOUT 300)
  allot_test_needs(Fleet.${group} fleet_test)
endforeach()
