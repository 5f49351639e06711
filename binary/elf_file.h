// One ELF file, through libelf. Addresses are those of the file, before any load bias.
#pragma once

#include <array>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

struct Elf;

namespace stallprof::binary {

struct AddressRange {
  std::uint64_t start;
  std::uint64_t end;

  bool Holds(std::uint64_t address) const { return start <= address && address < end; }
};

struct NamedRange {
  AddressRange range;
  std::string_view name;  // Lives as long as the file.
};

struct ElfSymbol : NamedRange {
  bool is_function;
  bool is_local;
  bool is_indirect = false;  // It is the code that chooses the function.
};

// An entry of the global offset table.
struct ImportSlot {
  std::uint64_t slot;
  std::string_view name;  // Empty if the linker has settled it but for the load bias.
  std::uint64_t address;  // 0 unless this file defines it.
};

// The thread-local variables of a file, which each thread has a copy of.
struct ThreadSegment {
  std::uint64_t bytes = 0;
  std::uint64_t alignment = 1;
};

// A part of the file that is loaded.
struct Segment {
  AddressRange range;
  std::uint64_t file_offset;
  std::span<const std::uint8_t> bytes;  // Without the zeroed end. They live as long as the file.
  bool is_code;
};

// The table of .eh_frame_hdr, whose sorted pairs are a function's start and its entry in .eh_frame.
// Each half has 32 bits, and counts from `address`. Where the linker wrote none, as for most static
// programs, it is made from .eh_frame.
struct UnwindIndex {
  std::uint64_t address;
  std::span<const std::uint8_t> pairs;  // Never empty. They live as long as the file.
};

// Any thread may ask about addresses: all that libelf loads for that is loaded at once.
class ElfFile {
 public:
  struct Free {
    void operator()(char* bytes) const { std::free(bytes); }
  };
  using Image = std::unique_ptr<char, Free>;

  // Null unless `path` is a readable, regular ELF file.
  static std::unique_ptr<ElfFile> Open(const std::filesystem::path& path);
  // The same for an open file. It closes the descriptor.
  static std::unique_ptr<ElfFile> FromDescriptor(int descriptor);
  // The vDSO of this process.
  static std::unique_ptr<ElfFile> OpenVdso();
  static std::unique_ptr<ElfFile> FromImage(Image image, std::size_t bytes);
  ~ElfFile();
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;

  Elf* handle() const { return elf_; }
  int machine() const { return machine_; }
  std::string Interpreter() const;
  std::string BuildIdBytes() const;  // Empty if it has none.
  std::string BuildId() const;       // In hexadecimal.
  std::uint64_t EntryPoint() const;
  std::span<const std::uint8_t> WholeFile() const;
  bool Needs(std::string_view library_prefix) const;
  bool Exports(std::string_view name) const;
  bool HasSection(std::string_view name) const;

  // Defined functions and variables, of both symbol tables.
  std::vector<ElfSymbol> Symbols() const;
  std::vector<ElfSymbol> DynamicSymbols() const;
  // Their addresses are offsets in the ThreadSegment.
  std::vector<ElfSymbol> ThreadLocalSymbols() const;
  ThreadSegment FindThreadSegment() const;
  std::vector<ImportSlot> ImportSlots() const;
  bool HasFixedAddresses() const;
  std::optional<NamedRange> SectionAt(std::uint64_t address) const;
  const std::vector<Segment>& Segments() const { return segments_; }  // By address.
  std::optional<UnwindIndex> FindUnwindIndex() const;
  // The function around `address` by .eh_frame, which stripping leaves in place.
  std::optional<AddressRange> UnwindRangeAt(std::uint64_t address) const;
  // Empty unless the file holds all of `range`.
  std::span<const std::uint8_t> Bytes(AddressRange range) const;

 private:
  ElfFile();
  // Null unless it is an ELF file.
  static std::unique_ptr<ElfFile> WithLayout(std::unique_ptr<ElfFile> file);
  void ReadSegments();
  std::vector<ElfSymbol> SymbolsOf(unsigned table_type, bool thread_local_ones = false) const;
  void IndexUnwindTables() const;

  mutable std::once_flag indexed_;
  mutable std::uint64_t frames_address_ = 0;
  mutable std::vector<std::array<std::int32_t, 2>> made_pairs_;
  Elf* elf_ = nullptr;
  Image image_;  // Unless it is on disk.
  int machine_ = 0;
  std::vector<Segment> segments_;
  std::vector<NamedRange> sections_;  // Those that are loaded.
};

std::string Hexadecimal(std::span<const std::uint8_t> bytes);

}  // namespace stallprof::binary
