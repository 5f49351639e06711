add_library(report STATIC csv.cc first_screen.cc folded.cc json.cc parallel_screen.cc remedies.cc text.cc units.cc)
target_link_libraries(report
  PUBLIC analysis
  PRIVATE absl::strings fmt::fmt nlohmann_json::nlohmann_json)
