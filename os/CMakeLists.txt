add_library(os STATIC environment.cc files.cc process.cc procfs.cc)
target_link_libraries(os PUBLIC absl::status absl::statusor PRIVATE absl::strings fmt::fmt)
