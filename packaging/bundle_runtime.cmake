# At install time, copies the libraries that the programs `linked` need, and the libraries `loaded`
# with all that those need. The C and C++ runtimes must be the machine's own.
set(runtime "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/stallprof/runtime")
set(licences "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/share/doc/stallprof/licences")
file(MAKE_DIRECTORY "${runtime}" "${licences}")
file(GET_RUNTIME_DEPENDENCIES
  EXECUTABLES ${linked} MODULES ${loaded} RESOLVED_DEPENDENCIES_VAR needed
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|gcc_s|m|pthread|rt|stdc\\+\\+)\\.so")

foreach(library ${loaded} ${needed})
  execute_process(COMMAND ${readelf} -d ${library} OUTPUT_VARIABLE entries)
  if(NOT entries MATCHES "\\(SONAME\\)[^[]*\\[([^]]+)\\]")
    message(FATAL_ERROR "${library} is not a shared library with a name.")
  endif()
  file(REAL_PATH ${library} file)
  file(COPY_FILE ${file} "${runtime}/${CMAKE_MATCH_1}")

  string(REGEX REPLACE "^/usr" "*" pattern ${file})  # dpkg may know it under /lib.
  execute_process(COMMAND dpkg-query -S ${pattern} OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX REPLACE ":.*" "" owner "${owner}")
  if(owner AND EXISTS /usr/share/doc/${owner}/copyright)
    file(COPY_FILE /usr/share/doc/${owner}/copyright "${licences}/${owner}")
  else()
    message(STATUS "Add the licence of ${file} to ${licences} before you pass it on.")
  endif()
endforeach()
