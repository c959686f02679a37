# What `cmake --install` puts in place. The .deb and the tarball are made from the same tree.
include(GNUInstallDirs)

install(TARGETS oncelog)
install(FILES oncelog.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME oncelog)
# Not the architecture's own lib directory: systemd looks only here.
install(FILES oncelog.service DESTINATION lib/systemd/system)
install(FILES oncelog.toml ${PROJECT_SOURCE_DIR}/schemas/event.fbs
  DESTINATION ${CMAKE_INSTALL_DATADIR}/oncelog)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)
install(FILES ${PROJECT_BINARY_DIR}/prices/NOTICE DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR})
