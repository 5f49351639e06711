# Built by `scripts/bench.sh`, or with the target `benchmarks`.
add_custom_target(benchmarks)
add_dependencies(benchmarks stallprof)

add_executable(sample_cost EXCLUDE_FROM_ALL sample_cost.cc)
add_dependencies(benchmarks sample_cost)

find_package(benchmark QUIET)
if(TARGET benchmark::benchmark)
  add_executable(micro_benchmarks EXCLUDE_FROM_ALL micro_benchmarks.cc)
  target_link_libraries(micro_benchmarks PRIVATE benchmark::benchmark unwind_core)
  add_dependencies(benchmarks micro_benchmarks)
else()
  message(STATUS "No micro-benchmarks: they need Google Benchmark. scripts/bench.sh adds it.")
endif()

# The tests use it too.
add_executable(generate_ranks generate_ranks.cc)
target_link_libraries(generate_ranks PRIVATE profile absl::strings fmt::fmt)
add_dependencies(benchmarks generate_ranks)

add_executable(simulate_nodes EXCLUDE_FROM_ALL simulate_nodes.cc)
target_link_libraries(simulate_nodes PRIVATE fleet absl::strings fmt::fmt)
add_dependencies(benchmarks simulate_nodes)
