# CPack reads this once for each kind of package.
if(CPACK_GENERATOR STREQUAL DEB)
  set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian_layout.cmake)
else()
  # A second pass over the same build adds the libraries.
  string(REPLACE ";ALL;" ";runtime;" second_pass "${CPACK_INSTALL_CMAKE_PROJECTS}")
  list(APPEND CPACK_INSTALL_CMAKE_PROJECTS ${second_pass})
endif()
