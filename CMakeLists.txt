cmake_minimum_required(VERSION 3.22)
project(stallprof VERSION 0.1.0 LANGUAGES C CXX)

option(STALLPROF_WERROR "Treat compiler warnings as errors" OFF)
option(STALLPROF_TESTS "Build the tests, if GoogleTest is installed" ON)
set(STALLPROF_SANITIZE "" CACHE STRING "What to give to -fsanitize, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64)$")
  set(STALLPROF_ARCH x86_64)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(STALLPROF_ARCH aarch64)
else()
  message(FATAL_ERROR "stallprof runs on x86-64 and AArch64, not on ${CMAKE_SYSTEM_PROCESSOR}.")
endif()

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(STALLPROF_WERROR)
  add_compile_options(-Werror)
endif()
if(STALLPROF_SANITIZE)
  add_compile_options(-fsanitize=${STALLPROF_SANITIZE} -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${STALLPROF_SANITIZE})
endif()
include_directories(${PROJECT_SOURCE_DIR})

include(cmake/Dependencies.cmake)
include(cmake/InProcess.cmake)

foreach(folder api os events unwind recording binary sampler collect profile analysis report
        diagnose fleet simulate cli packaging examples bench)
  add_subdirectory(${folder})
endforeach()

# Their counts and times come from files that may be damaged, so an overflow must not be undefined.
foreach(target analysis exports page perf_data profile report)
  target_compile_options(${target} PRIVATE -fwrapv)
endforeach()

if(STALLPROF_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
include(cmake/Unity.cmake)
