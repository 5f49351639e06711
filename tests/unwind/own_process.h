// The walker's three arguments, for tests that walk their own process.
#pragma once

#include <link.h>

#include <array>
#include <cstring>

#include "sampler/loaded_elf.h"
#include "unwind/walker.h"

namespace stallprof::unwind {

struct TrustingMemory {
  static bool Read(std::uint64_t address, std::uint64_t& word) {
    if (address < 4096) return false;
    std::memcpy(&word, reinterpret_cast<const void*>(address), sizeof word);
    return true;
  }
};

struct LoadedModules {
  const CodeModule* Find(std::uint64_t address) {
    pc = address;
    const auto check = [](dl_phdr_info* info, std::size_t, void* self) {
      auto& modules = *static_cast<LoadedModules*>(self);
      const sampler::LoadedElf elf(info->dlpi_addr, {info->dlpi_phdr, info->dlpi_phnum});
      if (modules.pc < elf.start() || modules.pc >= elf.end()) return 0;
      // With a bias of 0 the cache goes by addresses in memory, which differ between modules.
      modules.found = {1, info->dlpi_addr == _r_debug.r_ldbase, 0, elf.Tables()};
      return 1;
    };
    return dl_iterate_phdr(check, this) != 0 ? &found : nullptr;
  }

  std::uint64_t pc = 0;
  CodeModule found{};
};

struct FrameList {
  void Clear() { count = 0; }
  void Add(const CodeModule* /*module*/, std::uint64_t pc) {
    if (count < pcs.size()) pcs[count++] = pc;
  }

  std::array<std::uint64_t, 4096> pcs{};
  std::size_t count = 0;
};

}  // namespace stallprof::unwind
