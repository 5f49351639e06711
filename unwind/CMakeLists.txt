add_library(unwind_core STATIC cfi.cc eh_frame.cc)
stallprof_in_process(unwind_core)
