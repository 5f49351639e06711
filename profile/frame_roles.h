// Tells the user's own code from what lies between it and the allocator, by name.
#pragma once

#include <string_view>

namespace stallprof::profile {

enum class FrameRole {
  kUser,
  kWrapper,    // The user's, but it only passes a request on: xmalloc, Memory::srealloc.
  kRuntime,    // The C, C++, Fortran and OpenMP libraries, containers, and start-up code.
  kAllocator,  // malloc and its insides.
  kSampler,
};

FrameRole RoleOf(std::string_view module, std::string_view function, std::string_view file);

// Whether a source file is one of the system's or the compiler's headers.
bool IsSystemHeader(std::string_view file);

}  // namespace stallprof::profile
