set(OFFLOADD_SOCKET_GROUP www-data CACHE STRING "The group that the socket unit lets hand off")
set(OFFLOADD_UNIT_DIR lib/systemd/system CACHE STRING "Where the systemd units are installed")

set(conf ${PROJECT_SOURCE_DIR}/conf)

configure_file(install.cmake.in install.cmake @ONLY)
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/install.cmake COMPONENT daemon)
install(FILES systemd/offloadd.sysusers DESTINATION lib/sysusers.d RENAME offloadd.conf
        COMPONENT daemon)
install(FILES completion/offloadd.bash RENAME offloadd
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT daemon)
install(FILES completion/offloadd.zsh RENAME _offloadd
        DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions COMPONENT daemon)
install(DIRECTORY ${conf}/ DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples COMPONENT daemon)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ TYPE DOC COMPONENT daemon)

# Fills a page's template from what the daemon prints when given `word`.
function(add_man_page page section word)
  set(man ${CMAKE_CURRENT_SOURCE_DIR}/man)
  set(file ${page}.${section})
  add_custom_command(
    OUTPUT ${file}
    COMMAND offloadd ${word} > ${file}.txt
    COMMAND awk -v version=${PROJECT_VERSION} -f ${man}/fill.awk ${file}.txt ${man}/${file}.in
            > ${file}
    DEPENDS offloadd man/fill.awk man/${file}.in)
  add_custom_target(man_${file} ALL DEPENDS ${file})
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${file}
          DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section} COMPONENT daemon)
endfunction()

if(NOT CMAKE_CROSSCOMPILING)
  add_man_page(offloadd 8 --help)
  add_man_page(offloadd.conf 5 settings)
endif()
