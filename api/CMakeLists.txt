# The only files that programs are built with.
foreach(file probe.h stallprof.h stallprof.f90)
  configure_file(stallprof/${file} ${PROJECT_BINARY_DIR}/include/stallprof/${file} COPYONLY)
endforeach()
