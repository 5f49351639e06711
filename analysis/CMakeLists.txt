add_library(analysis STATIC
  annotated_source.cc blocking_views.cc call_tree.cc calls.cc code_costs.cc code_views.cc counts.cc
  data_view.cc fields_view.cc growth_view.cc heap_figures.cc heap_view.cc loop_costs.cc
  loops_view.cc metrics.cc metrics_view.cc mpi_sites.cc mpi_views.cc openmp_views.cc parallel.cc
  placement_view.cc regions_view.cc samples_view.cc selection.cc sharing_view.cc source_text.cc
  summary.cc threads_view.cc timeline_view.cc views.cc trace/clock_line.cc trace/clocks.cc
  trace/collectives.cc trace/compensation.cc trace/messages.cc trace/replay.cc trace/slices.cc
  trace/trace_view.cc
  waits/history.cc waits/mpi_patterns.cc waits/search.cc waits/thread_patterns.cc waits/totals.cc
  waits/waits_view.cc
  diff/aligned_rows.cc diff/compared_views.cc diff/diff.cc diff/row_names.cc diff/runs.cc
  diff/scaling.cc diff/significance.cc
  simulated_views.cc page/excerpts.cc page/lanes.cc page/measure.cc page/measures.cc page/place_tree.cc
  page/rank_blocks.cc page/trace_marks.cc page/tracks.cc
  amounts.cc call_counts.cc student.cc
  advice/advice.cc advice/compute_rules.cc advice/facts.cc advice/refinement.cc advice/stall.cc
  advice/stall_rules.cc advice/system_rules.cc advice/waiting_rules.cc
  areas/area.cc areas/area_code.cc areas/areas_view.cc areas/starting_areas.cc)
target_link_libraries(analysis PUBLIC events profile PRIVATE absl::strings fmt::fmt)
