add_executable(stallprof
  agent.cc areas.cc attach.cc calibrate.cc console.cc diff.cc doctor.cc events.cc export.cc fleet.cc import.cc main.cc merge.cc
  report.cc run.cc selection_options.cc simulate.cc view.cc)
target_link_libraries(stallprof
  PRIVATE agent attach collect diagnose exports page perf_data report simulate absl::strings absl::time CLI11::CLI11 fmt::fmt)
target_compile_definitions(stallprof PRIVATE STALLPROF_VERSION="${PROJECT_VERSION}")
set_target_properties(stallprof PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_link_options(stallprof PRIVATE LINKER:--as-needed)
add_dependencies(stallprof sampler)
if(TARGET valgrind_tool)
  add_dependencies(stallprof valgrind_tool)
endif()
