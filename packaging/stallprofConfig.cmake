# For find_package(stallprof):
#   stallprof::stallprof       the C headers; there is nothing to link
#   stallprof_FORTRAN_SOURCE   the Fortran module, to add to a target's sources
get_filename_component(_stallprof_include "${CMAKE_CURRENT_LIST_DIR}/../../../include" ABSOLUTE)
if(NOT TARGET stallprof::stallprof)
  add_library(stallprof::stallprof INTERFACE IMPORTED)
  set_target_properties(stallprof::stallprof PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_stallprof_include}")
endif()
set(stallprof_FORTRAN_SOURCE "${_stallprof_include}/stallprof/stallprof.f90")
unset(_stallprof_include)
