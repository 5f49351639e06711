// Source positions and inlined calls from DWARF, through libdw.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <elfutils/libdw.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "binary/elf_file.h"
#include "binary/source_frame.h"

namespace stallprof::binary {

// The separate debug file of `file`, which was opened at `path`: by build ID under each directory
// of STALLPROF_DEBUG_PATH and /usr/lib/debug, or else by .gnu_debuglink. Null if none matches.
std::unique_ptr<ElfFile> FindDebugFile(const ElfFile& file, const std::filesystem::path& path);

class DebugInfo {
 public:
  // Null if `file`, which must outlive the result, has no DWARF.
  static std::unique_ptr<DebugInfo> Open(const ElfFile& file);
  ~DebugInfo();
  DebugInfo(const DebugInfo&) = delete;
  DebugInfo& operator=(const DebugInfo&) = delete;

  // The inlined calls around `address`, innermost first, and then the function that holds them.
  // Empty if no unit covers it; a function's name is empty if only a line table does.
  std::vector<SourceFrame> FramesAt(std::uint64_t address);

  Dwarf* handle() const { return dwarf_; }
  std::optional<Dwarf_Die> UnitAt(std::uint64_t address) const;
  std::optional<Dwarf_Die> FunctionAt(std::uint64_t address);

 private:
  struct Covered {
    AddressRange range;
    Dwarf_Die entry;
  };

  DebugInfo(std::unique_ptr<ElfFile> inflated, Dwarf* dwarf);
  static void AddRanges(Dwarf_Die entry, std::vector<Covered>& ranges);
  static void AddFunctions(Dwarf_Die parent, int depth, std::vector<Covered>& functions);
  const std::vector<Covered>& FunctionsOf(Dwarf_Die unit);

  std::unique_ptr<ElfFile> inflated_;
  Dwarf* dwarf_;
  std::vector<Covered> units_;  // By address. Clang writes no .debug_aranges to do this for us.
  absl::flat_hash_map<const void*, std::vector<Covered>> functions_;
};

}  // namespace stallprof::binary
