# What `cmake --install` and CPack deliver. No installed file names the prefix, so it can be moved.
# The program looks for its other parts in ../lib/stallprof, which is why that is never lib64.
include(CMakePackageConfigHelpers)

set(parts lib/stallprof)
set(doc share/doc/stallprof)
set(built ${CMAKE_CURRENT_BINARY_DIR})

# A tarball brings libraries in lib/stallprof/runtime. RPATH, unlike RUNPATH, also serves what those
# libraries need. The build has it too, since CMake would leave room for it with empty entries,
# which mean the current directory.
function(stallprof_look_for_runtime target path)
  if(TARGET ${target})
    set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${path}")
    set_property(TARGET ${target} APPEND PROPERTY LINK_OPTIONS LINKER:--disable-new-dtags)
    set_target_properties(${target} PROPERTIES
      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
endfunction()
stallprof_look_for_runtime(stallprof ../${parts}/runtime)
stallprof_look_for_runtime(papi_add_on runtime)
stallprof_look_for_runtime(papi_probe runtime)

install(TARGETS stallprof DESTINATION bin)
foreach(target sampler self-test-kernels openmpi_add_on mpich_add_on papi_add_on papi_probe)
  if(TARGET ${target})
    install(TARGETS ${target} DESTINATION ${parts})
  endif()
endforeach()
if(TARGET valgrind_tool)
  install(TARGETS valgrind_tool valgrind_preload DESTINATION ${parts}/valgrind)
  # The GPL asks for the source of the tool.
  install(DIRECTORY ../simulate/valgrind DESTINATION ${doc}/simulate)
  install(FILES ../simulate/stream.h DESTINATION ${doc}/simulate)
endif()
install(DIRECTORY ../events/metrics DESTINATION ${parts})
install(DIRECTORY ../api/stallprof DESTINATION include)
install(DIRECTORY ../docs ../examples DESTINATION ${doc} PATTERN CMakeLists.txt EXCLUDE)
install(FILES ../README.md ../LICENSE DESTINATION ${doc})
if(TARGET manuals)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/share/ DESTINATION share)
endif()
install(FILES stallprof-agent.service DESTINATION lib/systemd/system)
install(FILES stallprof.sysusers DESTINATION lib/sysusers.d RENAME stallprof.conf)

configure_file(stallprof.pc.in stallprof.pc @ONLY)
configure_file(modulefile.in modulefile @ONLY)
write_basic_package_version_file(stallprofConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES ${built}/stallprof.pc DESTINATION share/pkgconfig)
install(FILES ${built}/modulefile
  DESTINATION share/stallprof/modulefiles/stallprof RENAME ${PROJECT_VERSION})
install(FILES stallprofConfig.cmake ${built}/stallprofConfigVersion.cmake
  DESTINATION share/cmake/stallprof)

set(linked "$<TARGET_FILE:stallprof>")
if(TARGET papi_probe)
  list(APPEND linked "$<TARGET_FILE:papi_probe>")
endif()
foreach(name pfm unwind-${STALLPROF_ARCH} capstone hwloc)
  find_library(${name}_LOADED ${name})
  if(${name}_LOADED)
    list(APPEND loaded ${${name}_LOADED})
  endif()
endforeach()
install(CODE "
  set(linked \"${linked}\")
  set(loaded \"${loaded}\")
  set(readelf \"${CMAKE_READELF}\")
  include(\"${CMAKE_CURRENT_SOURCE_DIR}/bundle_runtime.cmake\")"
  COMPONENT runtime EXCLUDE_FROM_ALL)

# The licences of the libraries that are compiled in, where the system keeps them as Debian does.
foreach(package libabsl-dev libcli11-dev libdeflate-dev libopen-trace-format2-dev libprotozero-dev
        libtomlplusplus-dev nlohmann-json3-dev valgrind)
  install(FILES ${CMAKE_SYSROOT}/usr/share/doc/${package}/copyright
    DESTINATION ${doc}/licences RENAME ${package} OPTIONAL)
endforeach()

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The stallprof authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "profiler that names the code and the data that a program stalls on")
set(CPACK_PACKAGE_DESCRIPTION "\
stallprof samples C, C++ and Fortran programs, with MPI and OpenMP too,
and says what to change. It needs no rebuild, no root and no hardware
counters. Its node agent, which is not started by default, profiles a
whole cluster.")
set(CPACK_PACKAGE_FILE_NAME stallprof-${PROJECT_VERSION}-${STALLPROF_ARCH})
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_SOURCE_DIR}/each_package.cmake)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_MONOLITHIC_INSTALL ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# dpkg-shlibdeps cannot see those that are loaded at run time.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libpfm4, libunwind8")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libcurl4 | libcurl4t64, libhwloc15, valgrind")
if(STALLPROF_HAS_CAPSTONE)
  file(STRINGS ${capstone_INCLUDE_DIR}/capstone/capstone.h major REGEX "^#define CS_API_MAJOR ")
  string(REGEX MATCH "[0-9]+" major "${major}")
  if(STALLPROF_ARCH STREQUAL aarch64)
    string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libcapstone${major}")
  else()
    set(CPACK_DEBIAN_PACKAGE_SUGGESTS libcapstone${major})
  endif()
endif()
set(CPACK_OUTPUT_CONFIG_FILE ${PROJECT_BINARY_DIR}/CPackConfig.cmake)
include(CPack)
