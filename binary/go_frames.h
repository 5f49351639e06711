// The sizes of stack frames in a Go program for x86-64, from its .debug_frame.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "binary/elf_file.h"

struct Dwarf;

namespace stallprof::binary {

bool IsGo(const ElfFile& file);

class GoFrames {
 public:
  // Null for any other file. `file` must outlive the result.
  static std::unique_ptr<GoFrames> Open(const ElfFile& file);
  ~GoFrames();
  GoFrames(const GoFrames&) = delete;
  GoFrames& operator=(const GoFrames&) = delete;

  // From the stack pointer at `address` to just past the return address.
  std::optional<std::uint64_t> BytesAt(std::uint64_t address) const;

 private:
  explicit GoFrames(Dwarf* dwarf) : dwarf_(dwarf) {}

  Dwarf* dwarf_;
};

}  // namespace stallprof::binary
