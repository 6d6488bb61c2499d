if(NOT TARGET allot_harness)
  add_subdirectory(../tests/system/harness harness)
endif()

add_subdirectory(speed)
add_subdirectory(metering)
add_subdirectory(fairness)
add_subdirectory(fleet)
