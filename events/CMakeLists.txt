# perf_record.h is a header alone, so that the sampler can use it.
add_library(events_core INTERFACE)

add_library(events STATIC event.cc machine.cc pfm.cc rate.cc spelling.cc)
target_link_libraries(events
  PUBLIC events_core absl::status absl::statusor
  PRIVATE absl::strings fmt::fmt ${CMAKE_DL_LIBS})
target_include_directories(events SYSTEM PRIVATE ${pfm_INCLUDE_DIR})
