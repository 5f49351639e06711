add_library(profile STATIC
  access_finder.cc bucket_table.cc builder.cc cache_filter.cc call_log.cc call_paths.cc
  call_reader.cc call_table.cc code_table.cc contention.cc count_table.cc database.cc
  field_table.cc frame_roles.cc heap.cc heap_curve.cc heap_estimator.cc heap_sums.cc heap_table.cc
  large_frames.cc loop_table.cc module_table.cc open.cc placer.cc process_log.cc profile.cc
  run_files.cc run_notes.cc run_tables.cc sample_codec.cc sample_reader.cc sharing_marker.cc
  skid.cc sql_lists.cc store_blame.cc stride_table.cc timeline.cc trace_packer.cc trace_reader.cc
  variable_finder.cc workers.cc writer.cc module_pairs.cc exact_reader.cc follower.cc
  merge/calls.cc merge/catalog_union.cc merge/measures.cc merge/merge.cc merge/samples.cc)
target_link_libraries(profile
  PUBLIC absl::btree absl::flat_hash_map absl::status absl::statusor binary events_core recording
  PRIVATE absl::strings fmt::fmt system::sqlite3 system::xxhash system::zstd Threads::Threads)
