add_library(cli STATIC
  agent.cc areas.cc attach.cc calibrate.cc console.cc diff.cc doctor.cc events.cc export.cc fleet.cc
  import.cc merge.cc output_files.cc report.cc run.cc selection_options.cc simulate.cc times.cc
  view.cc
  command_line.cc description.cc parser.cc)  # In one batch, since CLI11 is slow to compile.
target_link_libraries(cli
  PUBLIC agent attach collect diagnose exports page perf_data report simulate absl::strings fmt::fmt
  PRIVATE absl::time CLI11::CLI11)
target_compile_definitions(cli PUBLIC STALLPROF_VERSION="${PROJECT_VERSION}")

add_executable(stallprof main.cc)
target_link_libraries(stallprof PRIVATE cli)
set_target_properties(stallprof PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_link_options(stallprof PRIVATE LINKER:--as-needed)
add_dependencies(stallprof sampler)
if(TARGET valgrind_tool)
  add_dependencies(stallprof valgrind_tool)
endif()

if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  message(STATUS "No manual pages and no completion: a cross build cannot run their generator.")
  return()
endif()
add_executable(write_manuals manuals/completion.cc manuals/main.cc manuals/man_pages.cc)
target_link_libraries(write_manuals PRIVATE cli)
set(share ${PROJECT_BINARY_DIR}/share)
add_custom_command(OUTPUT ${share}/man/man1/stallprof.1
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${share}/man
  COMMAND write_manuals ${share}
  DEPENDS write_manuals
  COMMENT "Writing the manual pages and the completion scripts")
add_custom_target(manuals DEPENDS ${share}/man/man1/stallprof.1)
add_dependencies(stallprof manuals)
