#include "fleet/agent/digest.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>

#include "recording/file.h"

namespace stallprof::fleet {
namespace {

using recording::BytesOf;

constexpr std::uint64_t kDigestMagic = 0x3174'7365'6769'6473;  // "sdigest1"
constexpr std::size_t kLongestFunctionName = 1000;

// The parts follow in this order.
struct DigestHeader {
  std::uint64_t magic;
  std::uint64_t entry_point;
  std::uint64_t frames_address;
  std::uint64_t segments;
  std::uint64_t functions;
  std::uint64_t index_bytes;  // An .eh_frame_hdr for where the frames now lie.
  std::uint64_t frames_bytes;
  std::uint64_t names_bytes;
};

struct CopiedTables {
  std::string index;
  std::span<const std::uint8_t> frames;
  std::uint64_t frames_address = 0;
  std::vector<std::uint64_t> starts;  // Of the functions that they describe.
};

CopiedTables CopyTables(const binary::ElfFile& elf) {
  const std::optional<binary::UnwindIndex> index = elf.FindUnwindIndex();
  const std::unique_ptr<binary::ElfFile> own = binary::ElfFile::OpenVdso();
  if (!index || (own != nullptr && own->machine() != elf.machine())) return {};
  std::vector<std::int32_t> pairs(index->pairs.size() / 4);
  std::memcpy(pairs.data(), index->pairs.data(), 4 * pairs.size());
  const std::optional<binary::NamedRange> section = elf.SectionAt(index->address + pairs[1]);
  if (!section) return {};
  CopiedTables tables{.frames = elf.Bytes(section->range), .frames_address = section->range.start};
  const auto index_bytes = static_cast<std::int32_t>(12 + 4 * pairs.size());
  for (const std::int32_t word :
       {0x3b031b01, index_bytes - 4, static_cast<std::int32_t>(pairs.size() / 2)}) {
    tables.index += BytesOf(word);
  }
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    const std::uint64_t address = index->address + pairs[i];
    tables.index +=
        BytesOf(static_cast<std::int32_t>(address - (tables.frames_address - index_bytes)));
    if (i % 2 == 0) tables.starts.push_back(address);
  }
  return tables;
}

}  // namespace

std::string Digest::Make(const binary::Binary& binary) {
  const binary::ElfFile& elf = binary.elf();
  const CopiedTables tables = CopyTables(elf);
  std::map<std::uint64_t, std::uint64_t> ends;
  for (const binary::ElfSymbol& symbol : binary.function_symbols())
    ends[symbol.range.start] = symbol.range.end;
  for (const std::uint64_t start : tables.starts) {
    if (const auto range = elf.UnwindRangeAt(start))
      ends[start] = std::max(ends[start], range->end);
  }
  DigestHeader header{kDigestMagic, elf.EntryPoint(), tables.frames_address};
  std::string lists;
  for (const binary::Segment& segment : elf.Segments()) {
    if (!segment.is_code) continue;
    lists += BytesOf(CodeSegment{segment.range.start, segment.file_offset, segment.bytes.size()});
    ++header.segments;
  }
  std::string names;
  for (const auto& [start, end] : ends) {
    if (end <= start) continue;
    // The binary has no name here, so what stands for code without a symbol is "+0x…" or "@plt".
    std::string name = binary.FunctionNameAt(start).substr(0, kLongestFunctionName);
    if (name.starts_with("+0x")) name.clear();
    lists += BytesOf(Function{start, end, static_cast<std::uint32_t>(names.size()),
                              static_cast<std::uint32_t>(name.size())});
    names += name;
    ++header.functions;
  }
  header.index_bytes = tables.index.size();
  header.frames_bytes = tables.frames.size();
  header.names_bytes = names.size();
  return std::string(BytesOf(header)) + lists + tables.index +
         std::string(tables.frames.begin(), tables.frames.end()) + names;
}

std::shared_ptr<const Digest> Digest::Of(std::span<const std::uint8_t> bytes,
                                         std::shared_ptr<const void> keeper) {
  static std::atomic<std::uint32_t> serials = 0;
  DigestHeader header{};
  if (bytes.size() < sizeof header || bytes.size() > kMaxBytes) return nullptr;
  std::memcpy(&header, bytes.data(), sizeof header);
  std::span<const std::uint8_t> rest = bytes.subspan(sizeof header);
  bool is_whole = header.magic == kDigestMagic;
  const auto take = [&](std::uint64_t count, std::size_t size) {
    is_whole = is_whole && count <= rest.size() / size;
    return std::exchange(rest, rest.subspan(is_whole ? count * size : 0)).data();
  };
  std::shared_ptr<Digest> digest(new Digest);
  const auto* segments =
      reinterpret_cast<const CodeSegment*>(take(header.segments, sizeof(CodeSegment)));
  const auto* functions =
      reinterpret_cast<const Function*>(take(header.functions, sizeof(Function)));
  const std::uint8_t* index = take(header.index_bytes, 1);
  const std::uint8_t* frames = take(header.frames_bytes, 1);
  const std::uint8_t* names = take(header.names_bytes, 1);
  if (!is_whole || !rest.empty()) return nullptr;
  digest->keeper_ = std::move(keeper);
  digest->bytes_ = bytes;
  digest->segments_ = {segments, std::min<std::size_t>(header.segments, 64)};
  digest->functions_ = {functions, header.functions};
  digest->names_ = {reinterpret_cast<const char*>(names), header.names_bytes};
  digest->tables_ = {{index, frames}, {frames, names}};
  digest->tables_shift_ = reinterpret_cast<std::uint64_t>(frames) - header.frames_address;
  digest->entry_point_ = header.entry_point;
  digest->serial_ = serials++ % 0xffff + 1;
  return digest;
}

std::optional<std::uint64_t> Digest::Bias(binary::AddressRange mapping,
                                          std::uint64_t file_offset) const {
  for (const CodeSegment& segment : segments_) {
    if (segment.file_offset < file_offset + (mapping.end - mapping.start) &&
        file_offset < segment.file_offset + segment.bytes) {
      return mapping.start - file_offset - (segment.address - segment.file_offset);
    }
  }
  return std::nullopt;
}

const Digest::Function* Digest::FunctionAt(std::uint64_t address) const {
  const auto after = std::ranges::upper_bound(functions_, address, {}, &Function::start);
  return after != functions_.begin() && address < (after - 1)->end ? &*(after - 1) : nullptr;
}

std::string_view Digest::NameOf(const Function& function) const {
  return names_.substr(std::min<std::size_t>(function.name, names_.size()),
                       std::min<std::size_t>(function.name_bytes, kLongestFunctionName));
}

}  // namespace stallprof::fleet
