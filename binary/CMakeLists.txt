add_library(binary STATIC
  binary.cc code/address_recovery.cc code/architecture.cc code/control_flow.cc
  code/function_code.cc code/landing.cc code/loop_body.cc code/loop_values.cc code/pointer_chase.cc
  code/replay.cc data/access_shape.cc data/evaluator.cc data/function_data.cc
  data/function_search.cc data/holder_search.cc data/imports.cc data/locals.cc data/module_data.cc
  data/spelling.cc data/terms.cc data/types.cc data/unit_index.cc data/value_flow.cc debug_info.cc
  demangle.cc dwarf_entry.cc elf_file.cc inflated_elf.cc x86_64/decoder.cc)
target_link_libraries(binary
  PUBLIC os absl::flat_hash_map absl::status absl::statusor
  PRIVATE absl::inlined_vector absl::strings fmt::fmt system::dw system::elf system::Zydis)

set_source_files_properties(code/architecture.cc PROPERTIES
  COMPILE_DEFINITIONS STALLPROF_HAS_CAPSTONE=${STALLPROF_HAS_CAPSTONE})
set_source_files_properties(inflated_elf.cc PROPERTIES
  COMPILE_DEFINITIONS STALLPROF_HAS_LIBDEFLATE=$<TARGET_EXISTS:system::deflate>)
target_link_libraries(binary PRIVATE $<TARGET_NAME_IF_EXISTS:system::deflate> Threads::Threads)
if(STALLPROF_HAS_CAPSTONE)
  target_sources(binary PRIVATE
    aarch64/accesses.cc aarch64/arithmetic.cc aarch64/decoder.cc aarch64/disassembler.cc
    aarch64/known_values.cc aarch64/sve.cc)
  target_include_directories(binary SYSTEM PRIVATE ${capstone_INCLUDE_DIR})
  target_link_libraries(binary PRIVATE ${CMAKE_DL_LIBS})
endif()

target_sources(binary PRIVATE go_frames.cc)

# GCC 12 folds the identical code of two kinds of InlinedVector, and then checks one against the
# other's size.
set_source_files_properties(data/function_search.cc PROPERTIES COMPILE_OPTIONS -Wno-array-bounds)
