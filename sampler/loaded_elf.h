// Reads the program headers of a module where the loader mapped them. Safe in the handler, for a
// module that cannot be unloaded meanwhile.
#pragma once

#include <elf.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

#include "recording/records.h"
#include "unwind/eh_frame.h"

namespace stallprof::sampler {

class LoadedElf {
 public:
  LoadedElf(std::uint64_t bias, std::span<const Elf64_Phdr> headers)
      : bias_(bias), headers_(headers) {
    for (const Elf64_Phdr& header : headers) {
      if (header.p_type != PT_LOAD) continue;
      if (end_ == 0) first_segment_ = Bytes(header);
      end_ = std::max(end_, bias + header.p_vaddr + header.p_memsz);
      if ((header.p_flags & PF_X) == 0) continue;
      if (code_end_ == 0) code_start_ = bias + header.p_vaddr;
      code_end_ = end_;
    }
  }

  // From a readable ELF header, whose page holds the program headers too. Otherwise empty.
  static LoadedElf At(std::uint64_t bias, std::uint64_t header_address) {
    const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(header_address);
    if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phoff > 4096 ||
        header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr) > 4096) {
      return {bias, {}};
    }
    return {bias,
            {reinterpret_cast<const Elf64_Phdr*>(header_address + header.e_phoff), header.e_phnum}};
  }

  std::uint64_t bias() const { return bias_; }
  std::uint64_t start() const { return reinterpret_cast<std::uint64_t>(first_segment_.begin); }
  std::uint64_t end() const { return end_; }
  // The kernel leaves the gaps between a program's or the loader's segments free, and other
  // libraries get loaded there, so only this range says whose code an address is.
  std::uint64_t code_start() const { return code_start_; }
  std::uint64_t code_end() const { return code_end_; }
  unwind::ByteRange first_segment() const { return first_segment_; }

  unwind::UnwindTables Tables() const {
    for (const Elf64_Phdr& header : headers_) {
      if (header.p_type != PT_GNU_EH_FRAME || !IsMapped(header)) continue;
      return {Bytes(header), SegmentHolding(unwind::FramesAddress(Bytes(header)))};
    }
    return {};
  }

  unwind::ByteRange BuildId() const {
    for (const Elf64_Phdr& header : headers_) {
      if (header.p_type != PT_NOTE || !IsMapped(header)) continue;
      unwind::Cursor notes(Bytes(header));
      const auto align = [&] { notes.Bytes(-notes.address() & (header.p_align == 8 ? 7 : 3)); };
      while (!notes.done()) {
        const auto note = notes.Fixed<Elf64_Nhdr>();
        const unwind::ByteRange owner = notes.Bytes(note.n_namesz);
        align();
        const unwind::ByteRange content = notes.Bytes(note.n_descsz);
        if (notes.ok() && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 &&
            std::memcmp(owner.begin, "GNU", 4) == 0) {
          return content;
        }
        align();
      }
    }
    return {};
  }

  unwind::ByteRange SegmentHolding(std::uint64_t address) const {
    for (const Elf64_Phdr& header : headers_) {
      if (header.p_type == PT_LOAD && (header.p_flags & PF_R) != 0 &&
          address - (bias_ + header.p_vaddr) < header.p_filesz) {
        return Bytes(header);
      }
    }
    return {};
  }

  // What the loader makes read-only once it has relocated it.
  unwind::ByteRange Relro() const {
    for (const Elf64_Phdr& header : headers_) {
      if (header.p_type != PT_GNU_RELRO) continue;
      return {Bytes(header).begin, Bytes(header).begin + header.p_memsz};
    }
    return {};
  }

 private:
  unwind::ByteRange Bytes(const Elf64_Phdr& header) const {
    const auto* begin = reinterpret_cast<const std::uint8_t*>(bias_ + header.p_vaddr);
    return {begin, begin + header.p_filesz};
  }

  bool IsMapped(const Elf64_Phdr& header) const {
    return Bytes(header).end <= SegmentHolding(bias_ + header.p_vaddr).end;
  }

  std::uint64_t bias_;
  std::span<const Elf64_Phdr> headers_;
  unwind::ByteRange first_segment_;
  std::uint64_t end_ = 0;
  std::uint64_t code_start_ = 0;
  std::uint64_t code_end_ = 0;
};

}  // namespace stallprof::sampler
