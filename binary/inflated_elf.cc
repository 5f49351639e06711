#include "binary/inflated_elf.h"

#if STALLPROF_HAS_LIBDEFLATE

#include <gelf.h>
#include <libdeflate.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <string_view>
#include <vector>

namespace stallprof::binary {
namespace {

constexpr std::uint64_t kBestDeflateRatio = 1032;
constexpr std::uint64_t kAlignment = 16;

struct Section {
  Elf64_Shdr header{};  // As in the new file.
  std::string_view stored;
  bool is_compressed = false;
};

// An empty one for a section that is left out, and nothing if it cannot be used.
std::optional<Section> PlanSection(Elf* elf, std::size_t index, std::size_t names) {
  GElf_Shdr header{};
  if (gelf_getshdr(elf_getscn(elf, index), &header) == nullptr) return std::nullopt;
  const char* text = elf_strptr(elf, names, header.sh_name);
  const std::string_view name = text == nullptr ? "" : text;
  if (name.starts_with(".zdebug")) return std::nullopt;
  if (header.sh_type == SHT_NOBITS ||
      (index != names && !name.starts_with(".debug_") && !name.starts_with(".gnu_debug"))) {
    return Section{};
  }
  std::size_t bytes = 0;
  const char* file = elf_rawfile(elf, &bytes);
  if (file == nullptr || header.sh_offset > bytes || header.sh_size > bytes - header.sh_offset) {
    return std::nullopt;
  }
  Section section{header, {file + header.sh_offset, header.sh_size}};
  if ((header.sh_flags & SHF_COMPRESSED) == 0) return section;
  Elf64_Chdr compression{};
  if (section.stored.size() < sizeof compression) return std::nullopt;
  std::memcpy(&compression, section.stored.data(), sizeof compression);
  section.stored.remove_prefix(sizeof compression);
  if (compression.ch_type != ELFCOMPRESS_ZLIB ||
      compression.ch_size > kBestDeflateRatio * section.stored.size()) {
    return std::nullopt;
  }
  section.is_compressed = true;
  section.header.sh_flags &= ~std::uint64_t{SHF_COMPRESSED};
  section.header.sh_size = compression.ch_size;
  section.header.sh_addralign = 1;
  return section;
}

bool Fill(const std::vector<Section>& sections, char* image) {
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  char* header = image + sizeof(Elf64_Ehdr);
  for (const Section& section : sections) {
    std::memcpy(header, &section.header, sizeof section.header);
    header += sizeof section.header;
    char* to = image + section.header.sh_offset;
    if (!section.is_compressed) {
      std::ranges::copy(section.stored, to);
    } else if (inflater == nullptr ||
               libdeflate_zlib_decompress(inflater.get(), section.stored.data(),
                                          section.stored.size(), to, section.header.sh_size,
                                          nullptr) != LIBDEFLATE_SUCCESS) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::unique_ptr<ElfFile> InflateDebugSections(const ElfFile& file) {
  GElf_Ehdr header{};
  if (gelf_getehdr(file.handle(), &header) == nullptr || header.e_ident[EI_CLASS] != ELFCLASS64 ||
      header.e_ident[EI_DATA] != ELFDATA2LSB || header.e_shstrndx >= header.e_shnum) {
    return nullptr;
  }
  std::vector<Section> sections(1);
  std::uint64_t bytes = sizeof header + header.e_shnum * sizeof(Elf64_Shdr);
  for (std::size_t index = 1; index < header.e_shnum; ++index) {
    std::optional<Section> section = PlanSection(file.handle(), index, header.e_shstrndx);
    if (!section) return nullptr;
    section->header.sh_offset = (bytes + kAlignment - 1) / kAlignment * kAlignment;
    bytes = section->header.sh_offset + section->header.sh_size;
    sections.push_back(*section);
  }
  // Each section is within that ratio, but those of a damaged file may share their bytes.
  if (std::ranges::none_of(sections, &Section::is_compressed) ||
      bytes / kBestDeflateRatio > file.WholeFile().size()) {
    return nullptr;
  }
  ElfFile::Image image(static_cast<char*>(std::malloc(bytes)));
  if (image == nullptr || !Fill(sections, image.get())) return nullptr;
  header.e_phoff = header.e_phnum = 0;
  header.e_shoff = sizeof header;
  header.e_shentsize = sizeof(Elf64_Shdr);
  std::memcpy(image.get(), &header, sizeof header);
  return ElfFile::FromImage(std::move(image), bytes);
}

}  // namespace stallprof::binary

#else

namespace stallprof::binary {

std::unique_ptr<ElfFile> InflateDebugSections(const ElfFile& /*file*/) { return nullptr; }

}  // namespace stallprof::binary

#endif
