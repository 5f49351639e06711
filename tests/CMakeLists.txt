find_package(GTest QUIET)
find_package(Python3 QUIET COMPONENTS Interpreter)
if(NOT TARGET GTest::gmock OR NOT Python3_FOUND)
  message(STATUS "No tests: they need GoogleTest and Python. scripts/test.sh adds them.")
  return()
endif()

add_executable(unit_tests
  analysis/measure_test.cc
  analysis/metrics_test.cc
  analysis/significance_test.cc
  binary/aarch64_decoder_test.cc
  binary/aarch64_loops_test.cc
  binary/aarch64_objdump_test.cc
  binary/aarch64_recovery_test.cc
  binary/address_recovery_test.cc
  binary/control_flow_test.cc
  binary/demangle_test.cc
  binary/holder_search_test.cc
  collect/job_test.cc
  collect/procfs_test.cc
  events/event_test.cc
  events/formula_test.cc
  events/metric_book_test.cc
  events/papi_test.cc
  events/perf_record_test.cc
  events/plan_test.cc
  events/precise_test.cc
  fleet/fleet_test.cc
  profile/builder_test.cc
  profile/cache_filter_test.cc
  profile/contention_test.cc
  recording/packing_test.cc
  recording/recording_test.cc
  report/formats_test.cc
  sampler/block_sampler_test.cc
  sampler/pace_test.cc
  sampler/tracked_blocks_test.cc
  ../sampler/tracked_blocks.cc
  simulate/model_test.cc
  unwind/walker_test.cc)
target_link_libraries(unit_tests PRIVATE collect report unwind_core GTest::gmock GTest::gtest_main)
target_compile_options(unit_tests PRIVATE -O1)
target_compile_definitions(unit_tests PRIVATE STALLPROF_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
set_source_files_properties(events/metric_book_test.cc PROPERTIES
  COMPILE_DEFINITIONS STALLPROF_METRICS_DIRECTORY="${PROJECT_BINARY_DIR}/lib/stallprof/metrics")
# These give private names of the others another meaning.
set_source_files_properties(
  binary/aarch64_recovery_test.cc binary/address_recovery_test.cc ../sampler/tracked_blocks.cc
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(unit_tests PRIVATE agent attach simulate)
include(GoogleTest)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST)

add_executable(diagnose_tests
  diagnose/calibrate_test.cc diagnose/checks_test.cc diagnose/event_list_test.cc)
target_link_libraries(diagnose_tests PRIVATE diagnose GTest::gmock GTest::gtest_main)
target_compile_options(diagnose_tests PRIVATE -O0)
target_compile_definitions(diagnose_tests PRIVATE STALLPROF_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
gtest_discover_tests(diagnose_tests DISCOVERY_MODE PRE_TEST)

add_subdirectory(fuzz)

# The ring is a header alone, so this has all of it instrumented. Older ThreadSanitizers cannot
# start where addresses are as random as newer kernels make them.
include(CheckLinkerFlag)
check_linker_flag(CXX -fsanitize=thread has_thread_sanitizer)
find_program(setarch setarch)
if(has_thread_sanitizer AND setarch AND NOT STALLPROF_SANITIZE)
  add_executable(ring_races recording/recording_test.cc)
  target_compile_options(ring_races PRIVATE -O1 -fsanitize=thread)
  target_link_libraries(ring_races
    PRIVATE recording GTest::gmock GTest::gtest_main -fsanitize=thread)
  add_test(NAME Ring.HasNoDataRace COMMAND ${setarch} -R $<TARGET_FILE:ring_races> --gtest_filter=Ring.*)
endif()

add_library(walker_oracle MODULE unwind/oracle.cc)
target_link_libraries(walker_oracle PRIVATE unwind_core ${CMAKE_DL_LIBS} -fno-sanitize=all)
target_compile_options(walker_oracle PRIVATE -fno-sanitize=all)

# End-to-end tests: one for each test class but the bases, whose names end in Case.
# tests/harness.py turns skips into exit code 77.
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} test_*.py)
foreach(module ${modules})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${module})
  file(STRINGS ${PROJECT_SOURCE_DIR}/${module} classes REGEX "^class .*Case\\):")
  list(FILTER classes EXCLUDE REGEX "^class [A-Za-z0-9]*Case\\(")
  string(REGEX REPLACE "\\.py$" "" module ${module})
  string(REPLACE "/" "." module ${module})
  foreach(class ${classes})
    string(REGEX REPLACE "^class ([A-Za-z0-9]+).*" "${module}.\\1" name ${class})
    add_test(NAME ${name} COMMAND Python3::Interpreter -B -m tests.harness ${name}
             WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES
      ENVIRONMENT STALLPROF_BUILD=${PROJECT_BINARY_DIR} SKIP_RETURN_CODE 77 TIMEOUT 900)
  endforeach()
endforeach()
