add_executable(particles particles.c)
target_compile_options(particles PRIVATE -O2 -g)
