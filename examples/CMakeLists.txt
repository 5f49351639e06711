add_executable(particles particles.c)
target_compile_options(particles PRIVATE -O2 -g -fno-sanitize=all)
target_link_options(particles PRIVATE -fno-sanitize=all)
