#include "binary/go_frames.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <cstdlib>

namespace stallprof::binary {

bool IsGo(const ElfFile& file) { return file.HasSection(".go.buildinfo"); }

std::unique_ptr<GoFrames> GoFrames::Open(const ElfFile& file) {
  if (file.machine() != EM_X86_64 || !IsGo(file)) return nullptr;
  Dwarf* dwarf = dwarf_begin_elf(file.handle(), DWARF_C_READ, nullptr);
  return std::unique_ptr<GoFrames>(dwarf == nullptr ? nullptr : new GoFrames(dwarf));
}

GoFrames::~GoFrames() { dwarf_end(dwarf_); }

std::optional<std::uint64_t> GoFrames::BytesAt(std::uint64_t address) const {
  constexpr Dwarf_Word kStackPointer = 7;
  Dwarf_Frame* found = nullptr;
  if (dwarf_cfi_addrframe(dwarf_getcfi(dwarf_), address, &found) != 0) return std::nullopt;
  const std::unique_ptr<Dwarf_Frame, decltype(&std::free)> frame(found, std::free);
  Dwarf_Op* rule = nullptr;
  std::size_t steps = 0;
  if (dwarf_frame_cfa(frame.get(), &rule, &steps) != 0 || steps != 1 || rule->atom != DW_OP_bregx ||
      rule->number != kStackPointer) {
    return std::nullopt;
  }
  return rule->number2;
}

}  // namespace stallprof::binary
