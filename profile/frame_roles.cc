#include "profile/frame_roles.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <initializer_list>
#include <string>

#include "binary/demangle.h"

namespace stallprof::profile {
namespace {

using Words = std::initializer_list<std::string_view>;

bool StartsWithAny(std::string_view text, Words words) {
  return std::ranges::any_of(words, [text](std::string_view w) { return text.starts_with(w); });
}

bool HoldsAny(std::string_view text, Words words) {
  return std::ranges::any_of(
      words, [text](std::string_view w) { return text.find(w) != std::string_view::npos; });
}

bool IsAny(std::string_view text, Words words) {
  return std::ranges::find(words, text) != words.end();
}

// `alloc_matrix` and `grid_by_calloc` say what they make and are kept; `safe_alloc` says nothing.
// A shared library's prefix says nothing either, as in `fftw_malloc`.
bool IsWrapperName(std::string_view function, bool in_library) {
  std::string name = absl::AsciiStrToLower(std::string(binary::UnqualifiedName(function)));
  std::erase(name, '_');
  const Words blank = {"",        "x",        "s",      "z",       "p",     "e",     "g",
                       "my",      "mem",      "memory", "safe",    "raw",   "try",   "checked",
                       "aligned", "align",    "wrap",   "wrapper", "zero",  "ordie", "bytes",
                       "pymem",   "pyobject", "petsc",  "fftw",    "hypre", "mkl"};
  for (const std::string_view verb :
       {"malloc", "calloc", "realloc", "memalign", "strdup", "strndup", "alloc"}) {
    const std::size_t at = name.find(verb);
    if (at == std::string::npos) continue;
    return (in_library && verb != "alloc") ||
           (IsAny(name.substr(0, at), blank) && IsAny(name.substr(at + verb.size()), blank));
  }
  return IsAny(name, {"xnew", "xmmap"});
}

}  // namespace

bool IsLanguageLibrary(std::string_view module) {
  return StartsWithAny(module, {"libc.so", "libc-2.", "ld-linux", "ld-2.", "libpthread", "libm.",
                                "libm-", "libmvec", "linux-vdso", "[vdso]", "libgcc_s", "libstdc++",
                                "libc++", "libgfortran", "libifcore", "libflang", "libnvf"});
}

bool IsMpiLibrary(std::string_view module) {
  return StartsWithAny(module, {"libmpi_", "libmpi.", "libmpich", "libmpifort", "libmpicxx"});
}

bool IsOpenMpLibrary(std::string_view module) {
  return StartsWithAny(module, {"libgomp", "libomp.", "libomp-", "libiomp5"});
}

FrameRole RoleOf(std::string_view module, std::string_view function, std::string_view file) {
  if (StartsWithAny(module, {"libjemalloc", "libtcmalloc", "libmimalloc", "libtbbmalloc"})) {
    return FrameRole::kAllocator;
  }
  if (StartsWithAny(module, {"libc.so", "libc-2."})) {
    const bool allocates = HoldsAny(function, {"malloc", "calloc", "realloc", "memalign"}) ||
                           IsAny(function, {"free", "_int_free", "aligned_alloc", "valloc"});
    return allocates ? FrameRole::kAllocator : FrameRole::kRuntime;
  }
  if (IsLanguageLibrary(module) || IsOpenMpLibrary(module) || module.starts_with("libomptarget") ||
      StartsWithAny(function,
                    {"std::", "__gnu_cxx::", "operator new", "_gfortran_", "for_alloc", "_FortranA",
                     "boost::container::", "boost::unordered::", "Eigen::", "Kokkos::"}) ||
      HoldsAny(function, {"::container_internal::"}) || function == "_start" ||
      IsSystemHeader(file)) {
    return FrameRole::kRuntime;
  }
  return IsWrapperName(function, HoldsAny(module, {".so"})) ? FrameRole::kWrapper
                                                            : FrameRole::kUser;
}

}  // namespace stallprof::profile
