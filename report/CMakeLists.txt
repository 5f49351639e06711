add_library(report STATIC
  csv.cc first_screen.cc gzip.cc json.cc parallel_screen.cc remedies.cc text.cc units.cc)
target_link_libraries(report
  PUBLIC analysis
  PRIVATE absl::strings fmt::fmt nlohmann_json::nlohmann_json system::z)

add_library(exports STATIC exports/folded.cc exports/perfetto.cc exports/pprof.cc)
target_link_libraries(exports PUBLIC report PRIVATE fmt::fmt)
target_include_directories(exports SYSTEM PRIVATE ${protozero_INCLUDE_DIR})
if(TARGET system::otf2)
  target_sources(exports PRIVATE exports/otf2.cc exports/otf2_definitions.cc)
  target_link_libraries(exports PRIVATE system::otf2)
else()
  target_sources(exports PRIVATE exports/no_otf2.cc)
endif()
