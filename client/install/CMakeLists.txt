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

if(ALLOT_CLIENT_ONLY)
  return()
endif()
install(FILES allot.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME allot)
install(FILES allotd.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME allotd)

# The pages are made from docs/, and from what the programs say of themselves if they can run here.
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  set(programs ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${CMAKE_CROSSCOMPILING_EMULATOR})
endif()
set(man ${CMAKE_CURRENT_BINARY_DIR}/man)
set(pages ${man}/man1/allot.1 ${man}/man3/allot.3 ${man}/man5/allot.toml.5 ${man}/man8/allotd.8)
file(GLOB docs CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
add_custom_command(OUTPUT ${pages}
  COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/manual.sh ${PROJECT_SOURCE_DIR} ${man} ${PROJECT_VERSION} ${programs}
  DEPENDS manual.sh roff.awk ../include/allot/allot.h ${docs} allot allotd
  COMMENT "Making the man pages"
  VERBATIM)
add_custom_target(allot_manual ALL DEPENDS ${pages})
install(DIRECTORY ${man}/ TYPE MAN)
