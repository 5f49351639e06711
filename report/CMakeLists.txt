add_library(report STATIC
  csv.cc diff_text.cc first_screen.cc gzip.cc json.cc parallel_screen.cc text.cc
  simulated_screen.cc units.cc)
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

# The viewer's page is joined at configure time, so that the linter finds it with no build.
file(GLOB_RECURSE viewer_scripts CONFIGURE_DEPENDS viewer/*.js)
list(FILTER viewer_scripts EXCLUDE REGEX "/main\\.js$")
include(${PROJECT_SOURCE_DIR}/cmake/JoinPage.cmake)
stallprof_join_page(${CMAKE_CURRENT_BINARY_DIR}/viewer.inc
  ${CMAKE_CURRENT_SOURCE_DIR}/viewer/page.html ${CMAKE_CURRENT_SOURCE_DIR}/viewer/style.css
  ${viewer_scripts} ${CMAKE_CURRENT_SOURCE_DIR}/viewer/main.js)

add_library(page STATIC page/comparison_page.cc page/page_data.cc page/profile_page.cc page/template.cc)
target_link_libraries(page PUBLIC report PRIVATE absl::strings fmt::fmt nlohmann_json::nlohmann_json)
target_include_directories(page PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
set_source_files_properties(page/template.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
