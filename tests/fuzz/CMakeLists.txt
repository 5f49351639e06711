add_library(fuzz_targets OBJECT
  binary_input.cc edited_profile.cc edited_recording.cc targets.cc typed_input.cc)
target_link_libraries(fuzz_targets PUBLIC
  collect exports fleet page perf_data simulate unwind_core
  absl::strings fmt::fmt nlohmann_json::nlohmann_json system::sqlite3 system::zstd)
target_compile_definitions(fuzz_targets PUBLIC
  STALLPROF_FORMATS="${PROJECT_SOURCE_DIR}/tests/formats"
  STALLPROF_FUZZ_INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/inputs")
target_compile_options(fuzz_targets PRIVATE -O1)

add_executable(damage_tests ../profile/damage_test.cc replay_test.cc)
target_link_libraries(damage_tests PRIVATE fuzz_targets GTest::gmock GTest::gtest_main)
target_compile_options(damage_tests PRIVATE -O0)
gtest_discover_tests(damage_tests DISCOVERY_MODE PRE_TEST)

if(STALLPROF_SANITIZE MATCHES "fuzzer-no-link")
  # The walker is compiled again, since the sampler's copy is never instrumented.
  add_executable(fuzzer libfuzzer.cc ../../unwind/cfi.cc ../../unwind/eh_frame.cc)
  target_link_libraries(fuzzer PRIVATE fuzz_targets -fsanitize=fuzzer)
endif()
