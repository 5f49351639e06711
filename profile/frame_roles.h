// Tells the user's own code from what lies between it and the allocator, by name.
#pragma once

#include <string_view>

#include "binary/source_frame.h"

namespace stallprof::profile {

enum class FrameRole {
  kUser,
  kWrapper,    // The user's, but it only passes a request on: xmalloc, Memory::srealloc.
  kRuntime,    // The C, C++, Fortran and OpenMP libraries, containers, and start-up code.
  kAllocator,  // malloc and its insides.
  kSampler,
};

FrameRole RoleOf(std::string_view module, std::string_view function, std::string_view file);

bool IsLanguageLibrary(std::string_view module);  // Of C, C++ or Fortran.
bool IsMpiLibrary(std::string_view module);
bool IsOpenMpLibrary(std::string_view module);

using binary::IsSystemHeader;

}  // namespace stallprof::profile
