add_library(analysis STATIC
  call_tree.cc code_views.cc data_view.cc selection.cc summary.cc threads_view.cc views.cc)
target_link_libraries(analysis PUBLIC profile PRIVATE absl::strings events fmt::fmt)
