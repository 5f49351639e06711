// Turns a linker's symbol into the name that the programmer wrote.
#pragma once

#include <string>
#include <string_view>

namespace stallprof::binary {

// Without the suffix of a compiler's copy or piece (.cold, .isra.0, .constprop.1, .llvm.123), so
// that the pieces count as one function. An OpenMP body keeps its ._omp_fn.N.
std::string_view WithoutCloneSuffix(std::string_view symbol);

// C++ names lose their return type and parameters. Fortran's become `module::name`; an underscore
// at the end, which C names may have too, is dropped only if `is_fortran`.
std::string Demangle(std::string_view symbol, bool is_fortran);

// `ns::Type<int>::name<char>` gives `name`.
std::string_view UnqualifiedName(std::string_view name);

}  // namespace stallprof::binary
