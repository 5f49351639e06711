# Every library comes from the system. scripts/packages.sh names their Debian packages.
find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

# Defines system::NAME for a library that ships no CMake package.
function(stallprof_find_library name header)
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  add_library(system::${name} UNKNOWN IMPORTED)
  set_target_properties(system::${name} PROPERTIES
    IMPORTED_LOCATION ${${name}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endfunction()

stallprof_find_library(dw elfutils/libdw.h)
stallprof_find_library(elf gelf.h)
stallprof_find_library(pfm perfmon/pfmlib.h)
stallprof_find_library(sqlite3 sqlite3.h)
stallprof_find_library(xxhash xxhash.h)
stallprof_find_library(zstd zstd.h)
stallprof_find_library(Zydis Zydis/Zydis.h)
