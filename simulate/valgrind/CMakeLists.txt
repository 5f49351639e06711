# A tool is linked statically with Valgrind's core, at the address that the core was built for.
add_executable(valgrind_tool channel.c instrument.c tool.c)
target_include_directories(valgrind_tool SYSTEM PRIVATE ${valgrind_INCLUDE_DIR})
target_compile_definitions(valgrind_tool PRIVATE
  VGA_amd64=1 VGO_linux=1 VGP_amd64_linux=1 VGPV_amd64_linux_vanilla=1)
target_compile_options(valgrind_tool PRIVATE
  -O2 -fno-builtin -fno-pie -fno-sanitize=all -fno-stack-protector -fno-strict-aliasing
  -U_FORTIFY_SOURCE -Wno-unused-parameter)
get_filename_component(archives ${valgrind_LIBRARY} DIRECTORY)
file(GLOB support ${archives}/libgcc-sup-amd64-linux.a)
target_link_libraries(valgrind_tool PRIVATE
  ${valgrind_LIBRARY} ${archives}/libvex-amd64-linux.a gcc ${support})
target_link_options(valgrind_tool PRIVATE
  -static -no-pie -nodefaultlibs -nostartfiles -fno-sanitize=all
  LINKER:-u,_start,-Ttext-segment=0x58000000,--build-id=none,--wrap=vgPlain_di_notify_mmap)
set_target_properties(valgrind_tool PROPERTIES
  OUTPUT_NAME stallprof-amd64-linux RUNTIME_OUTPUT_DIRECTORY ${tool_directory})
configure_file(COPYING ${tool_directory}/COPYING COPYONLY)
