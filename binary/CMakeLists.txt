add_library(binary STATIC
  binary.cc debug_info.cc demangle.cc elf_file.cc
  x86_64/address_recovery.cc x86_64/function_code.cc x86_64/loops.cc x86_64/replay.cc)
target_link_libraries(binary
  PUBLIC absl::flat_hash_map absl::status absl::statusor
  PRIVATE absl::strings fmt::fmt system::dw system::elf system::Zydis)
