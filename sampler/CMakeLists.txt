add_library(sampler SHARED
  api_hooks.cc bytes.cc call_path.cc calls.cc cpu_timer.cc environment.cc exec_hooks.cc
  file_names.cc files.cc fortran_hooks.cc handler.cc heap.cc io_hooks.cc lock_hooks.cc
  malloc_hooks.cc mmap_hooks.cc modules.cc new_hooks.cc next.cc papi_source.cc perf_source.cc
  region_counters.cc regions.cc sample_writer.cc sandbox_hooks.cc signal_hooks.cc signals.cc
  sites.cc slots.cc spans.cc stdio_hooks.cc symbols.cc syscall_hooks.cc system.cc thread.cc
  thread_hooks.cc timed_hook.cc trace.cc tracked_blocks.cc wait_hooks.cc openmp/gomp_hooks.cc
  openmp/grafting.cc openmp/ompt_tool.cc openmp/openmp_thread.cc openmp/runtimes.cc
  process.cc)  # Last, as hot.h needs.
stallprof_in_process(sampler)
if(STALLPROF_ARCH STREQUAL x86_64)
  # The handler takes whatever lies below an interrupted hook's stack pointer for gone.
  target_compile_options(sampler PRIVATE -mno-red-zone)
endif()
set_source_files_properties(bytes.cc PROPERTIES COMPILE_OPTIONS -fno-builtin)
# A wide load of fields that were just stored one by one waits for them to reach the cache.
set(no_wide_loads -fno-tree-slp-vectorize)
set_source_files_properties(calls.cc trace.cc PROPERTIES COMPILE_OPTIONS ${no_wide_loads})
set_target_properties(sampler PROPERTIES
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/versions.map
  OUTPUT_NAME stallprof-sampler
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/stallprof)
target_link_libraries(sampler PRIVATE events_core recording_core unwind_core)

# initfirst: start before the constructors of the program's libraries, which allocate and compute.
# libpthread: before glibc 2.34 the thread functions are there, and it keeps its place as first.
target_link_options(sampler PRIVATE
  -static-libgcc -fno-sanitize=all
  LINKER:-z,now,-z,initfirst,-z,defs,--hash-style=gnu,--exclude-libs,ALL
  LINKER:--version-script,${CMAKE_CURRENT_SOURCE_DIR}/versions.map
  LINKER:--no-as-needed,-l:libpthread.so.0,--as-needed)

add_subdirectory(papi)
add_subdirectory(mpi)
