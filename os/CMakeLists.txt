add_library(os STATIC environment.cc files.cc)
target_link_libraries(os PUBLIC absl::status PRIVATE absl::strings)
