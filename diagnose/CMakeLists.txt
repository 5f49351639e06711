add_library(diagnose STATIC
  catalogue.cc check_table.cc checks.cc event_list.cc event_probe.cc event_table.cc facts.cc
  self_test.cc self_test_verdicts.cc surroundings.cc workbench.cc
  calibrate/calibration.cc calibrate/co_run.cc calibrate/conclusion.cc calibrate/copy_runner.cc
  calibrate/estimate.cc calibrate/fit.cc calibrate/plot.cc calibrate/schedule.cc
  calibrate/settings.cc calibrate/tables.cc calibrate/trial.cc)
target_link_libraries(diagnose
  PUBLIC binary events report
  PRIVATE collect recording absl::strings fmt::fmt nlohmann_json::nlohmann_json)

# What the self-test expects of these holds only if they are optimised and not instrumented.
add_executable(self-test-kernels
  kernels/main.cc kernels/paces.cc kernels/${STALLPROF_ARCH}/loops.cc)
target_link_libraries(self-test-kernels PRIVATE -pthread)
target_compile_options(self-test-kernels PRIVATE -O2 -fasynchronous-unwind-tables -fno-sanitize=all)
target_link_options(self-test-kernels PRIVATE -fno-sanitize=all)
set_target_properties(self-test-kernels PROPERTIES
  ENABLE_EXPORTS ON
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/stallprof)
add_dependencies(diagnose self-test-kernels)
