# perf_record.h is a header alone, so that the sampler can use it.
add_library(events_core INTERFACE)

add_library(events STATIC
  counter_groups.cc cpu_models.cc event.cc machine.cc pfm.cc plan.cc precise.cc preset.cc rate.cc
  source.cc spelling.cc)
target_link_libraries(events
  PUBLIC events_core os absl::status absl::statusor
  PRIVATE absl::strings fmt::fmt ${CMAKE_DL_LIBS})
target_include_directories(events SYSTEM PRIVATE ${pfm_INCLUDE_DIR})

target_sources(events PRIVATE papi.cc papi_components.cc papi_event.cc papi_probe.cc)
target_sources(events PRIVATE formula.cc metric_book.cc metric_file.cc metric_layers.cc toml_file.cc)
target_include_directories(events SYSTEM PRIVATE ${toml_INCLUDE_DIR})

# The whole folder is copied afresh, so that a file which was renamed or removed does not linger.
file(GLOB metric_files CONFIGURE_DEPENDS metrics/*.toml)
set(metric_directory ${PROJECT_BINARY_DIR}/lib/stallprof/metrics)
add_custom_command(OUTPUT ${metric_directory}/generic.toml
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${metric_directory}
  COMMAND ${CMAKE_COMMAND} -E make_directory ${metric_directory}
  COMMAND ${CMAKE_COMMAND} -E copy ${metric_files} ${metric_directory}
  DEPENDS ${metric_files}
  COMMENT "Copying the metric files")
add_custom_target(metric_files DEPENDS ${metric_directory}/generic.toml)
add_dependencies(events metric_files)
