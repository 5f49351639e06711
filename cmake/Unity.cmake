# Most of the build is parsing headers and instantiating their templates, so the largest targets
# compile several files as one. Private names must therefore be unique in a target,
# which the linter checks by taking each whole.
set(STALLPROF_BATCH 16 CACHE STRING "Files to compile as one: 1 for quick edits, 0 for a whole target")

foreach(target agent analysis attach cli collect diagnose events exports fleet page perf_data profile
        recording report simulate write_manuals fuzz_targets unit_tests)
  if(NOT TARGET ${target})
    continue()
  endif()
  if(NOT STALLPROF_BATCH EQUAL 1)
    set_target_properties(${target} PROPERTIES
      UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${STALLPROF_BATCH})
    # GCC takes any included file for a header, and warns of its private types.
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  endif()
endforeach()
