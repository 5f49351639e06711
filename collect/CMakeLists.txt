add_library(collect STATIC
  budget.cc clocks.cc drainer.cc job.cc launcher.cc load.cc mpi_add_on.cc program.cc run_directory.cc run_queues.cc
  sampler_plan.cc shared_segment.cc signal_relay.cc
  counting/call_counter.cc counting/functions.cc counting/traps.cc)
target_link_libraries(collect
  PUBLIC events recording
  PRIVATE binary absl::strings fmt::fmt system::xxhash Threads::Threads)

add_subdirectory(attach)
add_subdirectory(perf_data)
