add_library(attach STATIC
  attach.cc live_files.cc recorder.cc rings.cc snapshot_plan.cc static_program.cc
  target.cc thread_events.cc)
target_link_libraries(attach
  PUBLIC collect perf_data
  PRIVATE binary absl::flat_hash_map absl::node_hash_map absl::strings fmt::fmt)
