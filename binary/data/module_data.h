// What one program or library says about its data. All of it is read on first use.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "binary/binary.h"
#include "binary/data/function_data.h"

namespace stallprof::binary {

struct SourceVariable {
  std::string name;
  AddressRange range;
  const Type* type = nullptr;  // Null if only a symbol tells of it.
  std::string file;
  int line = 0;
  bool is_fortran = false;
  const char* inlined_function = nullptr;  // That declares it.
};

// The registers of a call in progress.
struct FrameRegisters {
  std::uint64_t pc;  // As the file numbers it.
  std::uint64_t stack_pointer;
  std::uint64_t frame_pointer;
  std::uint64_t call_frame;
};

class ModuleData {
 public:
  explicit ModuleData(Binary& binary);

  Binary& binary() { return binary_; }
  Imports& imports() { return imports_; }
  bool HasTypesAt(std::uint64_t pc);
  // False if, without DWARF, the function around `pc` cannot put a pointer in a global variable or
  // pass one's address on. It decodes nothing, and any thread may call it.
  bool MayWriteGlobal(std::uint64_t pc);

  // Null if it cannot be decoded, is too long, or too much of this file has been analysed already.
  std::shared_ptr<FunctionData> FunctionAt(std::uint64_t pc);
  // From any thread: does the work of that call ahead of it, for a long function without DWARF.
  void Prepare(std::uint64_t pc);

  // Within a symbol, which may be a common block. `user`, if not 0, is code that accesses it.
  const SourceVariable& VariableIn(const Variable& symbol, std::uint64_t address,
                                   bool is_thread_local, std::uint64_t user);

  // One of at least `least_bytes`. Its range is in memory, and empty if its size is not fixed.
  std::optional<SourceVariable> LocalAt(const FrameRegisters& frame, std::uint64_t address,
                                        std::int64_t least_bytes);

 private:
  struct Kept {
    std::shared_ptr<FunctionData> function;
    std::uint64_t last_use = 0;
  };

  struct Analysed {
    std::shared_ptr<FunctionData> function;
    std::size_t instructions = 0;
  };

  struct Prepared {
    std::atomic<bool> is_begun = false;
    std::once_flag once;
    std::optional<Analysed> analysed;  // Until it is taken.
  };

  Analysed Analyse(AddressRange range);
  // Null for a function that is not worth it, or beyond the limit.
  Prepared* PreparedAt(AddressRange range);
  bool IsWritableGlobal(std::uint64_t address) const;
  void MakeRoom();
  SourceVariable Declared(Dwarf_Die entry, AddressRange range);
  std::optional<UnitIndex::Found> MemberInOrder(const Variable& block, std::uint64_t address);
  std::vector<Local> LocalsAt(std::uint64_t pc);
  FunctionData::Signature SignatureAt(std::uint64_t start);
  const std::vector<Local>& LargeLocalsAt(std::uint64_t pc, std::int64_t least_bytes);

  Binary& binary_;
  DebugInfo* debug_info_;
  const Architecture* architecture_;
  Imports imports_;
  UnitIndex index_;
  TypeTable types_{index_};
  absl::flat_hash_map<std::uint64_t, Kept> functions_;
  std::mutex prepared_mutex_;
  absl::node_hash_map<std::uint64_t, Prepared> prepared_;
  std::uint64_t prepared_bytes_ = 0;
  std::uint64_t uses_ = 0;
  std::size_t instructions_kept_ = 0;
  std::size_t instructions_analysed_ = 0;
  absl::node_hash_map<std::pair<std::uint64_t, bool>, SourceVariable> variables_;
  absl::node_hash_map<const void*, std::vector<Local>> large_locals_;
};

}  // namespace stallprof::binary
