# Compiles a target for life inside the user's process: it needs no C++ runtime, exports nothing
# unless told to, and lets the program's exceptions and thread cancellations pass through it.
function(stallprof_in_process target)
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)
  target_compile_options(${target} PRIVATE
    -O2 -fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-stack-protector -fno-sanitize=all
    -fasynchronous-unwind-tables -ftls-model=initial-exec -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS)
endfunction()
