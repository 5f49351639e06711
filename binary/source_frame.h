#pragma once

#include <string>
#include <string_view>

namespace stallprof::binary {

// One function's part in an instruction. Lines are 0 and files empty where they are not known.
struct SourceFrame {
  std::string function;
  std::string function_key;  // Tells apart overloads, and static functions of one name.
  std::string function_file;
  int function_line = 0;
  std::string file;
  int line = 0;
  int column = 0;
  bool inlined = false;
  bool is_fortran = false;
};

// Whether a source file is a header of the C or C++ library.
inline bool IsStandardHeader(std::string_view file) {
  // Debian has /usr/include/x86_64-linux-gnu/c++/12/bits too.
  return file.find("/include/c++/") != file.npos ||
         (file.starts_with("/usr/include/") && file.find("/bits/") != file.npos);
}

// Whether it is one of the system's or the compiler's headers, such as Eigen's.
inline bool IsSystemHeader(std::string_view file) {
  return file.starts_with("/usr/include/") || IsStandardHeader(file) ||
         file.find("/lib/gcc/") != file.npos;
}

}  // namespace stallprof::binary
