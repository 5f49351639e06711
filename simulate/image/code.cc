#include "simulate/image/code.h"

#include <elf.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <cstring>

#include "binary/code/architecture.h"
#include "os/files.h"
#include "simulate/stream.h"

namespace stallprof::simulate {
namespace {

using recording::ModuleRecord;

constexpr std::size_t kMostModules = 0xfffe;

Allocator AllocatorNamed(std::string_view name) {
  if (name == "malloc" || name == "valloc" || name == "pvalloc") return Allocator::kMalloc;
  if (name == "calloc") return Allocator::kCalloc;
  if (name == "realloc") return Allocator::kRealloc;
  if (name == "reallocarray") return Allocator::kReallocArray;
  if (name == "memalign" || name == "aligned_alloc") return Allocator::kMemalign;
  if (name == "posix_memalign") return Allocator::kPosixMemalign;
  return name == "free" ? Allocator::kFree : Allocator::kNone;
}

Allocator OperatorNamed(std::string_view name) {
  if (name.starts_with("_Znwm") || name.starts_with("_Znam")) return Allocator::kMalloc;
  return name.starts_with("_ZdlPv") || name.starts_with("_ZdaPv") ? Allocator::kFree
                                                                  : Allocator::kNone;
}

ModuleRecord::Role RoleOf(const std::string& path,
                          const std::vector<profile::LoggedModule>& known) {
  const std::string name = std::filesystem::path(path).filename();
  if (name.ends_with("-amd64-linux") || name.starts_with("vgpreload_")) {
    return ModuleRecord::kSampler;
  }
  if (name.starts_with("ld-")) return ModuleRecord::kLoader;
  const auto is_program = [](const auto& other) {
    return other.record.role == ModuleRecord::kProgram;
  };
  return std::ranges::any_of(known, is_program) ? ModuleRecord::kLibrary : ModuleRecord::kProgram;
}

}  // namespace

std::string PlaceText(const binary::SourceFrame& source) {
  if (source.line == 0) return source.function;
  return fmt::format("{} ({}:{})", source.function, source.file.substr(source.file.rfind('/') + 1),
                     source.line);
}

Code::Code(const Plan& plan)
    : plan_(plan), names_functions_(plan.names.OfKind(Name::Kind::kFunction) != 0) {}

std::uint32_t Code::AddModule(const std::string& path, const binary::ElfFile& elf) {
  struct stat file {};
  stat(path.c_str(), &file);
  ModuleRecord record{.id = static_cast<std::uint32_t>(modules_.size() + 1),
                      .role = RoleOf(path, modules_),
                      .file_bytes = static_cast<std::uint64_t>(file.st_size),
                      .modified_ns = os::ModifiedNs(file)};
  for (const profile::LoggedModule& known : modules_) {
    if (known.path == path && known.record.modified_ns == record.modified_ns)
      return known.record.id;
  }
  if (modules_.size() == kMostModules) return 0;
  const std::string build_id = elf.BuildIdBytes();
  record.build_id_bytes = std::min(build_id.size(), record.build_id.size());
  std::memcpy(record.build_id.data(), build_id.data(), record.build_id_bytes);
  profile::ProcessLog log;
  log.modules[record.id] = modules_.emplace_back(profile::LoggedModule{record, path});
  map_.Add(binaries_.Add(log).Find(recording::MakeFrame(record.id, 0))->module, record);
  binaries_.List(catalog_.modules);
  return record.id;
}

// The operators of the C++ library call malloc, but an allocator's own need not.
void Code::FindAllocators(const Loaded& module, std::vector<std::uint64_t>& hooks) {
  const std::vector<binary::ElfSymbol> symbols = module.file->elf().Symbols();
  const bool has_operators = module.file->elf().Exports("malloc");
  for (const binary::ElfSymbol& symbol : symbols) {
    if (!symbol.is_function || symbol.is_local) continue;
    Allocator allocator = AllocatorNamed(symbol.name);
    if (allocator == Allocator::kNone && has_operators) allocator = OperatorNamed(symbol.name);
    if (allocator == Allocator::kNone) continue;
    allocators_[recording::MakeFrame(module.id, symbol.range.start)] = allocator;
    const std::uint64_t stores_result = allocator == Allocator::kPosixMemalign ? 1 : 0;
    hooks.push_back((symbol.range.start + module.bias) | stores_result << kStoresResultShift);
  }
}

const Code::LoadedMap::value_type* Code::Load(const std::string& path, binary::AddressRange range,
                                              std::uint64_t file_offset,
                                              std::vector<std::uint64_t>& hooks) {
  const std::unique_ptr<binary::ElfFile> elf = binary::ElfFile::Open(path);
  if (elf == nullptr) return nullptr;
  const auto code = std::ranges::find_if(elf->Segments(), [&](const binary::Segment& segment) {
    return segment.is_code && file_offset < segment.file_offset + segment.bytes.size() &&
           segment.file_offset < file_offset + (range.end - range.start);
  });
  const std::uint32_t id = code == elf->Segments().end() ? 0 : AddModule(path, *elf);
  if (id == 0) return nullptr;
  const std::uint64_t bias = range.start - (code->range.start - code->file_offset + file_offset);
  const Loaded module{elf->Segments().back().range.end + bias, bias, id,
                      BinaryOf(recording::MakeFrame(id, 0)), code->range.start + bias};
  if (module.file != nullptr) FindAllocators(module, hooks);
  return &*loaded_.insert_or_assign(elf->Segments().front().range.start + bias, module).first;
}

void Code::Unload(binary::AddressRange range) {
  absl::erase_if(loaded_, [range](const auto& entry) { return range.Holds(entry.second.code); });
}

const Code::Loaded* Code::Holding(std::uint64_t address) const {
  const auto above = loaded_.upper_bound(address);
  if (above == loaded_.begin() || address >= std::prev(above)->second.end) return nullptr;
  return &std::prev(above)->second;
}

Frame Code::FrameAt(std::uint64_t address) const {
  const Loaded* module = Holding(address);
  return module == nullptr ? 0 : recording::MakeFrame(module->id, address - module->bias);
}

Segment::Instruction Code::ReadInstruction(std::span<const std::uint64_t> words, Segment& segment) {
  static const binary::Architecture& kDecoder = *binary::ArchitectureOf(EM_X86_64);
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(&words[1]);
  const std::size_t length = bytes[0];
  Segment::Instruction instruction{FrameAt(words[0]), 0, 0, length != 0};
  for (const binary::Instruction& decoded :
       kDecoder.decode(words[0], {bytes + 1, std::min<std::size_t>(length, 15)})) {
    instruction.flops += decoded.flops;
    segment.target = decoded.target_address ? FrameAt(*decoded.target_address) : 0;
  }
  if (names_functions_) {
    for (const profile::CodeFrame& frame : SourceOf(instruction.frame)) {
      instruction.functions |= plan_.names.Matching(Name::Kind::kFunction, frame.source.function);
    }
  }
  segment.outline.counted += length != 0 ? 1 : 0;
  // An unrolled loop comes back to its start.
  if (words[0] - segment.outline.address < kLongestText) {
    segment.outline.bytes =
        std::max<std::uint16_t>(segment.outline.bytes, words[0] + length - segment.outline.address);
  }
  segment.last_byte = FrameAt(words[0] + std::max<std::size_t>(length, 1) - 1);
  return instruction;
}

// A function's cold piece has a symbol too, but nothing calls it.
void Code::FindEntry(Segment& segment) {
  const Frame frame = segment.instructions[0].frame;
  const binary::Binary* file = BinaryOf(frame);
  if (file == nullptr || !segment.instructions[0].is_counted) return;
  const std::vector<binary::ElfSymbol>& symbols = file->function_symbols();
  const auto symbol = std::ranges::lower_bound(symbols, recording::FrameAddress(frame), {},
                                               [](const auto& each) { return each.range.start; });
  segment.begins_function = symbol != symbols.end() &&
                            symbol->range.start == recording::FrameAddress(frame) &&
                            symbol->name.find(".cold") == std::string_view::npos;
  if (!segment.begins_function || !names_functions_) return;
  segment.begun =
      plan_.names.Matching(Name::Kind::kFunction, SourceOf(frame).back().source.function);
}

bool Code::Describe(std::span<const std::uint64_t> words) {
  if (words.size() < 4 || words[0] != std::max<std::size_t>(by_id_.size(), kFirstSegment) ||
      words[2] == 0 || words[2] > words.size() || words[3] > kChunkWords ||
      words.size() != 4 + kInstructionWords * words[2] + words[3]) {
    return false;
  }
  by_id_.resize(words[0] + 1);
  const Segment*& known =
      by_content_[{FrameAt(words[4]), XXH3_64bits(&words[1], 8 * (words.size() - 1))}];
  if (known == nullptr) {
    Segment segment{{.address = words[4], .flags = static_cast<std::uint16_t>(words[1])}};
    for (std::size_t i = 0; i < words[2]; ++i) {
      segment.instructions.push_back(
          ReadInstruction(words.subspan(4 + kInstructionWords * i), segment));
    }
    for (const std::uint64_t word : words.last(words[3])) {
      if (word >> kAccessInstructionShift >= words[2]) return false;
      segment.accesses.push_back({std::max<std::uint16_t>(word >> kAccessBytesShift, 1),
                                  static_cast<std::uint16_t>(word >> kAccessInstructionShift),
                                  (word & kIsStore) != 0});
    }
    const auto has = [&segment](int flags) -> std::uint64_t {
      return (segment.outline.flags & flags) != 0 ? 1 : 0;
    };
    segment.outline.words = words[3] + 3 * has(kHooked) + 2 * has(kOpensFrame) +
                            2 * has(kEndsInReturn) + has(kEndsInCall | kEndsInJump);
    const Frame first = segment.instructions[0].frame;
    if (has(kHooked) != 0) segment.allocator = allocators_[first];
    segment.has_lines = BinaryOf(first) != nullptr && BinaryOf(first)->MayHaveDwarf();
    if (!plan_.probes.empty() || names_functions_) FindEntry(segment);
    known = &segments_.emplace_back(std::move(segment));
  }
  by_id_.back() = known;
  return true;
}

}  // namespace stallprof::simulate
