# An add-on for each ABI whose mpi.h is found. -Dopenmpi_INCLUDE_DIR or -Dmpich_INCLUDE_DIR names
# another. They link to no MPI, so they serve any library of their ABI.
function(stallprof_mpi_add_on abi package macro)
  if(NOT ${abi}_INCLUDE_DIR)
    set(multiarch ${CMAKE_LIBRARY_ARCHITECTURE})
    find_program(mpi_compiler mpicc)
    get_filename_component(mpi_prefix "${mpi_compiler}/../.." ABSOLUTE)
    foreach(folder /usr/lib/${multiarch}/${abi}/include /usr/include/${multiarch}/${abi}
            /usr/include/${abi}-${CMAKE_SYSTEM_PROCESSOR} ${mpi_prefix}/include)
      if(EXISTS ${folder}/mpi.h AND NOT ${abi}_INCLUDE_DIR)
        file(STRINGS ${folder}/mpi.h marks REGEX "^#define +${macro} ")
        if(marks)
          set(${abi}_INCLUDE_DIR ${folder} CACHE PATH "The folder of ${abi}'s mpi.h" FORCE)
        endif()
      endif()
    endforeach()
  endif()
  if(NOT ${abi}_INCLUDE_DIR)
    message(STATUS "No mpi.h of ${abi}: counting its calls needs ${package}.")
    return()
  endif()

  add_library(${abi}_add_on MODULE
    collectives.cc communicators.cc files.cc library.cc one_sided.cc point_to_point.cc requests.cc
    set_up.cc storage.cc wrappers.cc ../symbols.cc)
  stallprof_in_process(${abi}_add_on)
  target_include_directories(${abi}_add_on SYSTEM PRIVATE ${${abi}_INCLUDE_DIR})
  target_compile_definitions(${abi}_add_on PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_options(${abi}_add_on PRIVATE
    -static-libgcc -fno-sanitize=all LINKER:-z,now,-z,defs,--hash-style=gnu,--as-needed)
  target_compile_options(${abi}_add_on PRIVATE ${no_wide_loads})
  set_target_properties(${abi}_add_on PROPERTIES
    UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0  # So that the handlers can inline each other.
    OUTPUT_NAME stallprof-mpi-${abi}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/stallprof)
  add_dependencies(stallprof_add_ons ${abi}_add_on)
endfunction()

add_custom_target(stallprof_add_ons)
add_dependencies(sampler stallprof_add_ons)
option(STALLPROF_MPI "Build an add-on for each MPI whose mpi.h is installed" ON)
if(STALLPROF_MPI AND NOT CMAKE_CROSSCOMPILING)
  stallprof_mpi_add_on(openmpi libopenmpi-dev OPEN_MPI)
  stallprof_mpi_add_on(mpich libmpich-dev MPICH_NUMVERSION)
endif()
