add_subdirectory(config)
add_subdirectory(http)
add_subdirectory(metering)
