# Every library comes from the system. scripts/packages.sh names their Debian packages.
find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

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

stallprof_find_library(sqlite3 sqlite3.h)
stallprof_find_library(xxhash xxhash.h)
stallprof_find_library(z zlib.h)
stallprof_find_library(zstd zstd.h)
stallprof_find_library(Zydis Zydis/Zydis.h)
find_path(pfm_INCLUDE_DIR perfmon/pfmlib.h REQUIRED)  # Loaded at run time.
find_path(libunwind_INCLUDE_DIR libunwind.h REQUIRED)  # Likewise.
find_path(curl_INCLUDE_DIR curl/curl.h REQUIRED)  # Likewise.
find_path(toml_INCLUDE_DIR toml++/toml.h REQUIRED)  # As headers alone: one library less to load.

# Optional: it inflates debug files three times as fast as zlib. The archive spares the launcher a
# library to load.
find_path(deflate_INCLUDE_DIR libdeflate.h)
find_library(deflate_LIBRARY NAMES libdeflate.a deflate)
if(deflate_INCLUDE_DIR AND deflate_LIBRARY)
  stallprof_find_library(deflate libdeflate.h)
endif()

find_path(protozero_INCLUDE_DIR protozero/pbf_writer.hpp REQUIRED)

# Optional, and likewise an archive if there is one.
find_path(otf2_INCLUDE_DIR otf2/OTF2_GeneralDefinitions.h)
find_library(otf2_LIBRARY NAMES libopen-trace-format2.a libotf2.a open-trace-format2 otf2)
option(STALLPROF_OTF2 "Export OTF2, if libotf2 is installed" ON)
if(STALLPROF_OTF2 AND otf2_INCLUDE_DIR AND otf2_LIBRARY)
  file(STRINGS ${otf2_INCLUDE_DIR}/otf2/OTF2_GeneralDefinitions.h is_otf2_3
       REGEX "^#define OTF2_VERSION_MAJOR +3")
endif()
if(is_otf2_3)
  stallprof_find_library(otf2 otf2/otf2.h)
else()
  message(STATUS "No libotf2 of version 3: there will be no export to OTF2.")
endif()

# Loaded at run time too. Capstone 6 renames all that is in arm64.h, and moves it to aarch64.h.
option(STALLPROF_CAPSTONE "Decode AArch64 code, if Capstone 4 or 5 is installed" ON)
set(STALLPROF_HAS_CAPSTONE 0)
find_path(capstone_INCLUDE_DIR capstone/arm64.h)
if(STALLPROF_CAPSTONE AND capstone_INCLUDE_DIR AND NOT EXISTS ${capstone_INCLUDE_DIR}/capstone/aarch64.h)
  set(STALLPROF_HAS_CAPSTONE 1)
else()
  message(STATUS "No Capstone 4 or 5: AArch64 code gets no loops and no addresses from timer samples.")
endif()

# Every rank of every job pays for the launcher's start-up, and loading Abseil's thirty small
# libraries would double it. Its CMake package names only the shared ones, so switch to the archives
# where they are installed too.
get_directory_property(imported_targets IMPORTED_TARGETS)
list(FILTER imported_targets INCLUDE REGEX "^absl::")
foreach(target ${imported_targets})
  get_target_property(type ${target} TYPE)
  if(type STREQUAL "SHARED_LIBRARY")
    get_target_property(shared ${target} LOCATION)
    get_target_property(configuration ${target} IMPORTED_CONFIGURATIONS)
    string(REGEX REPLACE "\\.so[.0-9]*$" ".a" archive ${shared})
    if(EXISTS ${archive})
      set_property(TARGET ${target} PROPERTY IMPORTED_LOCATION_${configuration} ${archive})
    endif()
  endif()
endforeach()
