add_library(simulate STATIC
  board.cc connection.cc engine.cc launcher.cc plan.cc
  image/actions.cc image/callers.cc image/code.cc image/data_list.cc image/image.cc image/layout.cc
  image/memory.cc image/probes.cc image/recorder.cc image/regions.cc image/shadow.cc
  image/tallies.cc image/what_if.cc model/cache.cc model/hierarchy.cc model/prefetcher.cc
  image/player.cc model/machine.cc model/this_machine.cc
  rules/name_check.cc rules/names.cc rules/probe_rule.cc rules/scanner.cc rules/what_if_rule.cc)
target_link_libraries(simulate
  PUBLIC absl::inlined_vector collect profile
  PRIVATE absl::strings fmt::fmt system::dw system::xxhash ${CMAKE_DL_LIBS})

find_path(hwloc_INCLUDE_DIR hwloc.h)  # Loaded at run time.
if(hwloc_INCLUDE_DIR)
  target_include_directories(simulate SYSTEM PRIVATE ${hwloc_INCLUDE_DIR})
else()
  message(STATUS "No hwloc: simulate will assume usual caches, unless it is given --machine.")
endif()
target_compile_definitions(simulate PRIVATE STALLPROF_HAS_HWLOC=$<BOOL:${hwloc_INCLUDE_DIR}>)

option(STALLPROF_VALGRIND "Build the GPL tool that simulate needs, if Valgrind is installed" ON)
find_path(valgrind_INCLUDE_DIR pub_tool_tooliface.h PATH_SUFFIXES valgrind)
find_library(valgrind_LIBRARY libcoregrind-amd64-linux.a PATH_SUFFIXES valgrind)
if(NOT (STALLPROF_VALGRIND AND STALLPROF_ARCH STREQUAL x86_64 AND valgrind_INCLUDE_DIR AND
        valgrind_LIBRARY AND EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/valgrind))
  message(STATUS "No Valgrind for x86-64: there will be no simulation.")
  return()
endif()

set(tool_directory ${PROJECT_BINARY_DIR}/lib/stallprof/valgrind)
add_subdirectory(valgrind)

# Valgrind loads the library of this name into every program. Its own is only for its checkers.
add_library(valgrind_preload MODULE preload.c)
target_include_directories(valgrind_preload SYSTEM PRIVATE ${valgrind_INCLUDE_DIR})
target_compile_options(valgrind_preload PRIVATE -fno-sanitize=all -fno-stack-protector)
target_link_options(valgrind_preload PRIVATE -fno-sanitize=all -nostartfiles)
set_target_properties(valgrind_preload PROPERTIES
  PREFIX "" OUTPUT_NAME vgpreload_core-amd64-linux LIBRARY_OUTPUT_DIRECTORY ${tool_directory})
add_dependencies(valgrind_tool valgrind_preload)
