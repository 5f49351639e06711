#include "binary/elf_file.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gelf.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

namespace stallprof::binary {
namespace {

template <typename Matches>
std::optional<GElf_Phdr> FindSegment(Elf* elf, Matches matches) {
  GElf_Phdr segment{};
  for (int i = 0; gelf_getphdr(elf, i, &segment) != nullptr; ++i) {
    if (matches(segment)) return segment;
  }
  return std::nullopt;
}

template <typename Visit>
void ForEachSection(Elf* elf, Visit visit) {
  std::size_t names = 0;
  elf_getshdrstrndx(elf, &names);
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header{};
    if (gelf_getshdr(section, &header) == nullptr) continue;
    const char* name = elf_strptr(elf, names, header.sh_name);
    visit(section, header, std::string_view(name == nullptr ? "" : name));
  }
}

// Whether the entries under `shared` give their start as 32 bits from that field, as compilers do.
bool HasUsualStarts(const Dwarf_CIE& shared) {
  const std::string_view letters = shared.augmentation;
  const std::size_t encoding = letters.find('R');
  return encoding != std::string_view::npos &&
         letters.find_first_of("PL", encoding) == std::string_view::npos &&
         shared.augmentation_data_size != 0 &&
         shared.augmentation_data[shared.augmentation_data_size - 1] ==
             (DW_EH_PE_pcrel | DW_EH_PE_sdata4);
}

// The pairs of an UnwindIndex that counts from the start of `frames`.
std::vector<std::array<std::int32_t, 2>> PairsOf(Elf* elf, Elf_Data& frames) {
  const auto* identity = reinterpret_cast<const unsigned char*>(elf_getident(elf, nullptr));
  std::vector<std::array<std::int32_t, 2>> pairs;
  std::set<Dwarf_Off> usual;
  Dwarf_CFI_Entry entry;
  for (Dwarf_Off at = 0, next = 0;
       dwarf_next_cfi(identity, &frames, true, at, &next, &entry) == 0 && next > at; at = next) {
    std::array<std::int32_t, 2> start_and_bytes{};
    if (dwarf_cfi_cie_p(&entry)) {
      if (HasUsualStarts(entry.cie)) usual.insert(at);
    } else if (usual.contains(entry.fde.CIE_pointer) && entry.fde.end - entry.fde.start >= 8) {
      std::memcpy(&start_and_bytes, entry.fde.start, sizeof start_and_bytes);
      const std::int64_t start =
          entry.fde.start - static_cast<const std::uint8_t*>(frames.d_buf) + start_and_bytes[0];
      if (start_and_bytes[1] <= 0 || !std::in_range<std::int32_t>(start)) continue;
      pairs.push_back({static_cast<std::int32_t>(start), static_cast<std::int32_t>(at)});
    }
  }
  std::ranges::sort(pairs);
  return pairs;
}

std::optional<std::int32_t> Int32At(const ElfFile& file, std::uint64_t address) {
  std::int32_t value = 0;
  const std::span<const std::uint8_t> bytes = file.Bytes({address, address + sizeof value});
  if (bytes.empty()) return std::nullopt;
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

}  // namespace

ElfFile::ElfFile() { [[maybe_unused]] static const unsigned kVersion = elf_version(EV_CURRENT); }

std::unique_ptr<ElfFile> ElfFile::WithLayout(std::unique_ptr<ElfFile> file) {
  if (elf_kind(file->elf_) != ELF_K_ELF) return nullptr;
  GElf_Ehdr own{};
  file->machine_ = gelf_getehdr(file->elf_, &own) == nullptr ? EM_NONE : own.e_machine;
  ForEachSection(file->elf_, [&](Elf_Scn*, const GElf_Shdr& header, std::string_view name) {
    if ((header.sh_flags & (SHF_ALLOC | SHF_TLS)) != SHF_ALLOC) return;
    file->sections_.push_back({{header.sh_addr, header.sh_addr + header.sh_size}, name});
  });
  file->ReadSegments();
  return file;
}

std::unique_ptr<ElfFile> ElfFile::Open(const std::filesystem::path& path) {
  return FromDescriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

std::unique_ptr<ElfFile> ElfFile::FromDescriptor(int descriptor) {
  if (descriptor < 0) return nullptr;
  std::unique_ptr<ElfFile> file(new ElfFile);
  struct stat status {};
  if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode)) {
    file->elf_ = elf_begin(descriptor, ELF_C_READ_MMAP, nullptr);
    // Reads the file in if it could not be mapped, so that the descriptor is not needed.
    if (file->elf_ != nullptr) elf_cntl(file->elf_, ELF_C_FDREAD);
  }
  close(descriptor);
  return WithLayout(std::move(file));
}

std::unique_ptr<ElfFile> ElfFile::OpenVdso() {
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(getauxval(AT_SYSINFO_EHDR));
  if (header == nullptr) return nullptr;
  const std::size_t bytes = header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr);
  Image image(static_cast<char*>(std::malloc(bytes)));
  if (image == nullptr) return nullptr;
  std::memcpy(image.get(), header, bytes);
  return FromImage(std::move(image), bytes);
}

std::unique_ptr<ElfFile> ElfFile::FromImage(Image image, std::size_t bytes) {
  std::unique_ptr<ElfFile> file(new ElfFile);
  file->image_ = std::move(image);
  file->elf_ = elf_memory(file->image_.get(), bytes);
  return WithLayout(std::move(file));
}

ElfFile::~ElfFile() { elf_end(elf_); }

std::string ElfFile::Interpreter() const {
  const auto segment = FindSegment(elf_, [](const GElf_Phdr& s) { return s.p_type == PT_INTERP; });
  if (!segment) return {};
  const auto bytes = Bytes({segment->p_vaddr, segment->p_vaddr + segment->p_filesz});
  return {bytes.begin(), std::ranges::find(bytes, 0)};
}

std::string ElfFile::BuildIdBytes() const {
  const void* bytes = nullptr;
  const ssize_t count = dwelf_elf_gnu_build_id(elf_, &bytes);
  if (count <= 0) return {};
  return {static_cast<const char*>(bytes), static_cast<std::size_t>(count)};
}

std::string ElfFile::BuildId() const {
  const std::string bytes = BuildIdBytes();
  return Hexadecimal({reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()});
}

std::uint64_t ElfFile::EntryPoint() const {
  GElf_Ehdr header{};
  return gelf_getehdr(elf_, &header) == nullptr ? 0 : header.e_entry;
}

std::span<const std::uint8_t> ElfFile::WholeFile() const {
  std::size_t bytes = 0;
  const auto* image = reinterpret_cast<const std::uint8_t*>(elf_rawfile(elf_, &bytes));
  return {image, image == nullptr ? 0 : bytes};
}

bool ElfFile::Needs(std::string_view library_prefix) const {
  bool found = false;
  ForEachSection(elf_, [&](Elf_Scn* section, const GElf_Shdr& header, std::string_view) {
    Elf_Data* data = header.sh_type == SHT_DYNAMIC ? elf_getdata(section, nullptr) : nullptr;
    GElf_Dyn entry{};
    for (int i = 0; data != nullptr && gelf_getdyn(data, i, &entry) != nullptr; ++i) {
      if (entry.d_tag != DT_NEEDED) continue;
      const char* name = elf_strptr(elf_, header.sh_link, entry.d_un.d_val);
      found |= name != nullptr && std::string_view(name).starts_with(library_prefix);
    }
  });
  return found;
}

bool ElfFile::Exports(std::string_view name) const {
  return std::ranges::any_of(SymbolsOf(SHT_DYNSYM),
                             [name](const ElfSymbol& symbol) { return symbol.name == name; });
}

bool ElfFile::HasSection(std::string_view name) const {
  bool found = false;
  ForEachSection(elf_, [&](Elf_Scn*, const GElf_Shdr& header, std::string_view candidate) {
    found |= candidate == name && header.sh_type != SHT_NOBITS;
  });
  return found;
}

std::vector<ElfSymbol> ElfFile::SymbolsOf(unsigned table_type, bool thread_local_ones) const {
  std::vector<ElfSymbol> symbols;
  ForEachSection(elf_, [&](Elf_Scn* section, const GElf_Shdr& header, std::string_view) {
    Elf_Data* data = header.sh_type == table_type ? elf_getdata(section, nullptr) : nullptr;
    GElf_Sym symbol{};
    for (int i = 0; data != nullptr && gelf_getsym(data, i, &symbol) != nullptr; ++i) {
      const int type = GELF_ST_TYPE(symbol.st_info);
      const bool is_function = type == STT_FUNC || type == STT_GNU_IFUNC;
      const bool is_wanted =
          thread_local_ones ? type == STT_TLS : is_function || type == STT_OBJECT;
      const char* name = elf_strptr(elf_, header.sh_link, symbol.st_name);
      if (name == nullptr || *name == '\0' || symbol.st_shndx == SHN_UNDEF ||
          symbol.st_shndx == SHN_ABS || !is_wanted) {
        continue;
      }
      const std::string_view unversioned(name, std::strcspn(name, "@"));
      symbols.push_back({{{symbol.st_value, symbol.st_value + symbol.st_size}, unversioned},
                         is_function,
                         GELF_ST_BIND(symbol.st_info) == STB_LOCAL,
                         type == STT_GNU_IFUNC});
    }
  });
  return symbols;
}

std::vector<ElfSymbol> ElfFile::Symbols() const {
  std::vector<ElfSymbol> symbols = SymbolsOf(SHT_SYMTAB);
  std::ranges::copy(SymbolsOf(SHT_DYNSYM), std::back_inserter(symbols));
  return symbols;
}

std::vector<ElfSymbol> ElfFile::DynamicSymbols() const { return SymbolsOf(SHT_DYNSYM); }

std::vector<ElfSymbol> ElfFile::ThreadLocalSymbols() const {
  std::vector<ElfSymbol> symbols = SymbolsOf(SHT_SYMTAB, true);
  std::ranges::copy(SymbolsOf(SHT_DYNSYM, true), std::back_inserter(symbols));
  return symbols;
}

ThreadSegment ElfFile::FindThreadSegment() const {
  const auto segment = FindSegment(elf_, [](const GElf_Phdr& s) { return s.p_type == PT_TLS; });
  if (!segment) return {};
  return {segment->p_memsz, std::max<std::uint64_t>(segment->p_align, 1)};
}

std::vector<ImportSlot> ElfFile::ImportSlots() const {
  std::vector<AddressRange> tables;
  ForEachSection(elf_, [&](Elf_Scn*, const GElf_Shdr& header, std::string_view name) {
    if (name.starts_with(".got"))
      tables.push_back({header.sh_addr, header.sh_addr + header.sh_size});
  });
  std::vector<ImportSlot> slots;
  ForEachSection(elf_, [&](Elf_Scn* section, const GElf_Shdr& header, std::string_view) {
    Elf_Scn* linked = header.sh_type == SHT_RELA ? elf_getscn(elf_, header.sh_link) : nullptr;
    GElf_Shdr linked_header{};
    if (linked == nullptr || gelf_getshdr(linked, &linked_header) == nullptr) return;
    Elf_Data* data = elf_getdata(section, nullptr);
    Elf_Data* symbols = elf_getdata(linked, nullptr);
    GElf_Rela entry{};
    for (int i = 0; data != nullptr && gelf_getrela(data, i, &entry) != nullptr; ++i) {
      GElf_Sym symbol{};
      if (std::ranges::none_of(tables, [&](AddressRange r) { return r.Holds(entry.r_offset); }) ||
          gelf_getsym(symbols, static_cast<int>(GELF_R_SYM(entry.r_info)), &symbol) == nullptr) {
        continue;
      }
      const auto type = GELF_R_TYPE(entry.r_info);
      const bool is_relative =
          type == (machine() == EM_X86_64 ? R_X86_64_RELATIVE : R_AARCH64_RELATIVE);
      const bool is_defined =
          symbol.st_shndx != SHN_UNDEF && GELF_ST_TYPE(symbol.st_info) != STT_TLS;
      const char* name = elf_strptr(elf_, linked_header.sh_link, symbol.st_name);
      slots.push_back({entry.r_offset, name == nullptr ? "" : name,
                       is_relative || is_defined ? symbol.st_value + entry.r_addend : 0});
    }
  });
  return slots;
}

bool ElfFile::HasFixedAddresses() const {
  GElf_Ehdr header{};
  return gelf_getehdr(elf_, &header) != nullptr && header.e_type == ET_EXEC;
}

std::optional<NamedRange> ElfFile::SectionAt(std::uint64_t address) const {
  for (auto section = sections_.rbegin(); section != sections_.rend(); ++section) {
    if (section->range.Holds(address)) return *section;
  }
  return std::nullopt;
}

void ElfFile::ReadSegments() {
  std::size_t file_bytes = 0;
  const auto* image = reinterpret_cast<const std::uint8_t*>(elf_rawfile(elf_, &file_bytes));
  const std::span<const std::uint8_t> whole(image, image == nullptr ? 0 : file_bytes);
  GElf_Phdr header{};
  for (int i = 0; gelf_getphdr(elf_, i, &header) != nullptr; ++i) {
    if (header.p_type != PT_LOAD) continue;
    const auto rest = whole.subspan(std::min<std::uint64_t>(header.p_offset, whole.size()));
    segments_.push_back({{header.p_vaddr, header.p_vaddr + header.p_memsz},
                         header.p_offset,
                         rest.first(std::min<std::uint64_t>(header.p_filesz, rest.size())),
                         (header.p_flags & PF_X) != 0});
  }
}

// The pairs follow 4 bytes of encodings, a pointer and a count. Linkers write those as 32 bits too.
std::optional<UnwindIndex> ElfFile::FindUnwindIndex() const {
  constexpr std::int32_t kUsualEncodings = 0x3b031b01;
  const auto index =
      FindSegment(elf_, [](const GElf_Phdr& s) { return s.p_type == PT_GNU_EH_FRAME; });
  UnwindIndex found{};
  if (index && Int32At(*this, index->p_vaddr) == kUsualEncodings) {
    const std::uint64_t pairs = std::max(Int32At(*this, index->p_vaddr + 8).value_or(0), 0);
    found = {index->p_vaddr, Bytes({index->p_vaddr + 12, index->p_vaddr + 12 + 8 * pairs})};
  } else {
    std::call_once(indexed_, [this] { IndexUnwindTables(); });
    found = {frames_address_,
             {reinterpret_cast<const std::uint8_t*>(made_pairs_.data()), 8 * made_pairs_.size()}};
  }
  return found.pairs.empty() ? std::nullopt : std::optional(found);
}

void ElfFile::IndexUnwindTables() const {
  ForEachSection(elf_, [&](Elf_Scn* section, const GElf_Shdr& header, std::string_view name) {
    Elf_Data* frames = name == ".eh_frame" ? elf_rawdata(section, nullptr) : nullptr;
    if (frames == nullptr || frames->d_buf == nullptr) return;
    frames_address_ = header.sh_addr;
    made_pairs_ = PairsOf(elf_, *frames);
  });
}

std::optional<AddressRange> ElfFile::UnwindRangeAt(std::uint64_t address) const {
  const std::optional<UnwindIndex> index = FindUnwindIndex();
  if (!index) return std::nullopt;
  const auto field = [&](std::int64_t pair, std::uint64_t offset) {
    std::int32_t value = 0;
    std::memcpy(&value, &index->pairs[8 * pair + offset], sizeof value);
    return index->address + value;
  };
  std::int64_t low = 0;
  for (std::int64_t high = std::ssize(index->pairs) / 8; high - low > 1;) {
    const std::int64_t middle = (low + high) / 2;
    (field(middle, 0) <= address ? low : high) = middle;
  }
  // After its length and its CIE, an entry has the start, in 4 or else 8 bytes, and then the size.
  const std::uint64_t start = field(low, 0);
  const std::uint64_t start_field = field(low, 4) + 8;
  const std::int64_t first_word = Int32At(*this, start_field).value_or(0);
  const std::int32_t second_word = Int32At(*this, start_field + 4).value_or(0);
  const bool is_wide = second_word == (first_word < 0 ? -1 : 0);
  const std::int32_t bytes = is_wide ? Int32At(*this, start_field + 8).value_or(0) : second_word;
  const AddressRange range{start, start + std::max(bytes, 0)};
  return range.Holds(address) ? std::optional(range) : std::nullopt;
}

std::span<const std::uint8_t> ElfFile::Bytes(AddressRange range) const {
  for (const Segment& segment : segments_) {
    if (segment.range.start <= range.start && range.start <= range.end &&
        range.end - segment.range.start <= segment.bytes.size()) {
      return segment.bytes.subspan(range.start - segment.range.start, range.end - range.start);
    }
  }
  return {};
}

std::string Hexadecimal(std::span<const std::uint8_t> bytes) {
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

}  // namespace stallprof::binary
