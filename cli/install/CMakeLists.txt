install(FILES allot.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME allot)
install(FILES allotd.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME allotd)

find_program(ALLOT_LOWDOWN lowdown REQUIRED)
# The pages are made from docs/, and from what the programs say of themselves if they can run here.
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  set(programs ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${CMAKE_CROSSCOMPILING_EMULATOR})
endif()
set(man ${CMAKE_CURRENT_BINARY_DIR}/man)
set(pages ${man}/man1/allot.1 ${man}/man3/allot.3 ${man}/man5/allot.toml.5 ${man}/man8/allotd.8)
file(GLOB docs CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*/*.md)
add_custom_command(OUTPUT ${pages}
  COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/manual.sh ${PROJECT_SOURCE_DIR} ${man} ${PROJECT_VERSION} ${programs}
  DEPENDS manual.sh ${PROJECT_SOURCE_DIR}/client/include/allot/allot.h ${docs} allot allotd
  COMMENT "Making the man pages"
  VERBATIM)
add_custom_target(allot_manual ALL DEPENDS ${pages})
install(DIRECTORY ${man}/ TYPE MAN)
