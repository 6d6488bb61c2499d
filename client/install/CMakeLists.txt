include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/allot)

install(TARGETS allot_client EXPORT allot INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ../include/allot TYPE INCLUDE)

# liballot's interface needs no other package, so its exported target is the whole config file.
install(EXPORT allot NAMESPACE allot:: FILE allotConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(allotConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/allotConfigVersion.cmake DESTINATION ${package_dir})

# Relative to the file itself, since `cmake --install --prefix` may move it all.
file(RELATIVE_PATH includes_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(allot.pc.in allot.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/allot.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
