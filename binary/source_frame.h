#pragma once

#include <string>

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

}  // namespace stallprof::binary
