// What a file's code reaches through its global offset table: by name, and by address where the
// file defines it too.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <mutex>
#include <optional>
#include <string_view>

#include "binary/code/function_code.h"
#include "binary/elf_file.h"

namespace stallprof::binary {

class Imports {
 public:
  // `file` must outlive it.
  explicit Imports(const ElfFile& file);

  // Each is null if it is no import. Any thread may call these and MarkDeadEnds.
  const ImportSlot* InSlot(std::uint64_t address) const;
  const ImportSlot* CalledBy(const Instruction& call, const Architecture& architecture);

  // Ends the flow at calls of abort, throw and the like: what follows them is other code, whose
  // registers hold other things.
  void MarkDeadEnds(FunctionCode& code);

  // Where the file's own function of that name starts.
  std::optional<std::uint64_t> Exported(std::string_view name);

 private:
  const ImportSlot* BehindStub(std::uint64_t address, const Architecture& architecture) const;

  const ElfFile& file_;
  absl::flat_hash_map<std::uint64_t, ImportSlot> slots_;
  std::mutex stubs_mutex_;
  absl::flat_hash_map<std::uint64_t, const ImportSlot*> stubs_;
  std::optional<absl::flat_hash_map<std::string_view, std::uint64_t>> exports_;
};

}  // namespace stallprof::binary
