// The DWARF of a file whose sections are compressed, as distributions ship their debug files.
// libdw would inflate them with zlib, which for the C library takes longer than a small profile.
#pragma once

#include <memory>

#include "binary/elf_file.h"

namespace stallprof::binary {

// A file in memory with nothing but the debug sections of `file`, inflated. Null if libdw should
// read `file` itself: it has no such sections, they are damaged, or the build lacks libdeflate.
std::unique_ptr<ElfFile> InflateDebugSections(const ElfFile& file);

}  // namespace stallprof::binary
