// A program or library as it was when it ran: its functions, lines, variables and code.
#pragma once

#include <absl/container/node_hash_map.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "binary/elf_file.h"
#include "binary/source_frame.h"

namespace stallprof::binary {

class DebugInfo;
class FunctionLoops;
class ModuleData;

struct BinaryIdentity {
  // As `file_bytes`: the file was missing when it was imported. Its recorded addresses are offsets
  // in the file, so it is of no use if it turns up later.
  static constexpr std::uint64_t kNeverSeen = ~std::uint64_t{0};

  std::string path;
  std::string build_id;  // In hexadecimal. Without one, the size and the time must match.
  std::uint64_t file_bytes = 0;
  std::uint64_t modified_ns = 0;
  bool is_vdso = false;

  std::string Name() const { return path.substr(path.rfind('/') + 1); }
};

struct Variable {
  std::string name;
  AddressRange range;
  bool is_section = false;
};

// Any thread may call `debug_info`, `data` and the const functions. The rest, and what those two
// return, are for one thread at a time.
class Binary {
 public:
  // Fails, with a few words on what became of the file, unless it is the very one that ran.
  static absl::StatusOr<std::unique_ptr<Binary>> Open(const BinaryIdentity& identity);
  // `path` is only for its name and to find a debug file.
  static std::unique_ptr<Binary> Of(std::unique_ptr<ElfFile> elf, const std::string& path);
  ~Binary();

  const ElfFile& elf() const { return *elf_; }

  // Innermost first, and never empty. Code in no symbol is named by where its function starts,
  // as in `liblzma.so.5+0x15a40`.
  std::vector<SourceFrame> FramesAt(std::uint64_t address);

  // By symbols alone, without the cost of DWARF.
  std::string FunctionNameAt(std::uint64_t address) const;
  const std::vector<ElfSymbol>& function_symbols() const { return functions_; }

  // Of the piece of machine code around `address`.
  std::optional<AddressRange> FunctionRangeAt(std::uint64_t address) const;
  // That piece, decoded; or null.
  const FunctionLoops* CodeAt(std::uint64_t address) const;

  // A global, a static or a common block; failing that, the section, as in `libm.so.6 .rodata`.
  std::optional<Variable> VariableAt(std::uint64_t address) const;
  // The same for an offset in the file's ThreadSegment, by symbols alone.
  std::optional<Variable> ThreadVariableAt(std::uint64_t offset) const;
  bool HasVariableAt(std::uint64_t start) const;  // A symbol that begins just there.
  bool IsInVariable(std::uint64_t address) const;

  bool MayHaveDwarf() const { return may_have_dwarf_; }  // Known without opening it.
  DebugInfo* debug_info();                               // Null without DWARF.
  ModuleData& data();

 private:
  struct Decoded {
    std::once_flag once;
    std::unique_ptr<FunctionLoops> function;
  };

  Binary(std::string name, std::unique_ptr<ElfFile> elf, std::unique_ptr<ElfFile> debug_elf);
  Variable VariableOf(const ElfSymbol& symbol) const;
  void NameFromSymbols(std::uint64_t address, SourceFrame& frame) const;

  std::string name_;
  std::unique_ptr<ElfFile> elf_;
  std::unique_ptr<ElfFile> debug_elf_;
  std::once_flag debug_info_once_;
  std::unique_ptr<DebugInfo> debug_info_;  // Opened on first use: it is slow.
  std::vector<ElfSymbol> functions_;       // By address, one for each.
  std::vector<ElfSymbol> variables_;
  std::vector<ElfSymbol> thread_variables_;
  bool may_have_dwarf_;
  bool links_fortran_;
  std::once_flag data_once_;
  std::unique_ptr<ModuleData> data_;
  mutable std::mutex decoded_mutex_;
  mutable absl::node_hash_map<std::uint64_t, Decoded> decoded_;  // By function start.
};

// The file with the identity's build ID, from its path or from perf's cache in ~/.debug; or null.
std::unique_ptr<ElfFile> FindBuild(const BinaryIdentity& identity);

// The first few paths, and how many more there are.
std::string BriefList(const std::vector<std::string>& paths);

// `name+0x15a40`
std::string OffsetName(const std::string& module_name, std::uint64_t address);

}  // namespace stallprof::binary
