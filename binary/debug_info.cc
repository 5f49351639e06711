#include "binary/debug_info.h"

#include <absl/strings/str_split.h>
#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "binary/demangle.h"
#include "binary/dwarf_entry.h"
#include "binary/inflated_elf.h"
#include "os/environment.h"

namespace stallprof::binary {
namespace {

namespace fs = std::filesystem;

void NameFunction(Dwarf_Die* entry, SourceFrame& frame) {
  const char* symbol = StringOf(entry, DW_AT_linkage_name);
  if (symbol == nullptr) symbol = StringOf(entry, DW_AT_MIPS_linkage_name);
  const char* name = StringOf(entry, DW_AT_name);
  // In C a linkage name is an internal alias, and Fortran's main program has a name of its own.
  const std::string_view linkage = symbol == nullptr ? "" : symbol;
  if (linkage.starts_with("_Z") || (frame.is_fortran && linkage.starts_with("_"))) {
    frame.function = Demangle(linkage, frame.is_fortran);
    frame.function_key = WithoutCloneSuffix(linkage);
  } else if (name != nullptr) {
    frame.function = frame.function_key = name;
  }
  frame.function_file = FileOf(entry, DW_AT_decl_file);
  frame.function_line = NumberOf(entry, DW_AT_decl_line);
}

// Adds the inlined calls inside `scope` that hold `address`, outermost first.
void AddInlinedCalls(Dwarf_Die scope, std::uint64_t address, std::vector<Dwarf_Die>& calls) {
  Dwarf_Die child;
  int depth = 0;
  for (int more = dwarf_child(&scope, &child); more == 0 && depth < kMaxNesting;) {
    const int tag = dwarf_tag(&child);
    if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
        dwarf_haspc(&child, address) == 1) {
      if (tag == DW_TAG_inlined_subroutine) calls.push_back(child);
      scope = child;
      ++depth;
      more = dwarf_child(&scope, &child);
    } else {
      more = dwarf_siblingof(&child, &child);
    }
  }
}

template <typename Covered>
void SortByAddress(std::vector<Covered>& ranges) {
  std::ranges::stable_sort(ranges, {}, [](const Covered& item) { return item.range.start; });
}

template <typename Covered>
const Covered* Lookup(const std::vector<Covered>& ranges, std::uint64_t address) {
  const auto after = std::ranges::upper_bound(ranges, address, {},
                                              [](const Covered& item) { return item.range.start; });
  return after != ranges.begin() && (after - 1)->range.Holds(address) ? &*(after - 1) : nullptr;
}

// The CRC-32 that .gnu_debuglink holds.
std::uint32_t LinkChecksum(const ElfFile& file) {
  std::size_t count = 0;
  const char* bytes = elf_rawfile(file.handle(), &count);
  std::uint32_t sum = ~0U;
  for (std::size_t i = 0; i < count; ++i) {
    sum ^= static_cast<std::uint8_t>(bytes[i]);
    for (int bit = 0; bit < 8; ++bit) sum = (sum >> 1) ^ ((sum & 1) * 0xedb88320);
  }
  return ~sum;
}

// Clang gives line 0 to an instruction that it has merged or moved, often a load that stalls. That
// takes the line of the code just after it, which uses its result, if both are of the same call.
Dwarf_Line* LineAt(Dwarf_Die unit, std::uint64_t address, std::vector<Dwarf_Die>& scopes) {
  constexpr std::uint64_t kReachBytes = 32;
  for (std::uint64_t at = address; at <= address + kReachBytes && !scopes.empty(); ++at) {
    Dwarf_Line* line = dwarf_getsrc_die(&unit, at);
    int number = 0;
    if (line == nullptr || dwarf_lineno(line, &number) != 0) break;
    if (number == 0) continue;
    if (at == address) return line;
    std::vector<Dwarf_Die> inner;
    AddInlinedCalls(scopes.back(), at, inner);
    if (inner.empty() && dwarf_haspc(&scopes.back(), at) > 0) return line;
    break;
  }
  return dwarf_getsrc_die(&unit, address);
}

// GCC declares the body of an OpenMP construct nowhere, but begins its code with the line of the
// directive. Other lines can have that address too, and the end of the function before.
void PlaceByFirstLine(Dwarf_Die unit, Dwarf_Die* function, SourceFrame& frame) {
  Dwarf_Addr base = 0;
  AddressRange range{};
  Dwarf_Lines* lines = nullptr;
  std::size_t count = 0;
  if (frame.function.find("._omp_fn.") == std::string::npos ||
      dwarf_ranges(function, 0, &base, &range.start, &range.end) <= 0 ||
      dwarf_getsrclines(&unit, &lines, &count) != 0) {
    return;
  }
  const auto is_before = [&](std::size_t index) {
    Dwarf_Addr address = 0;
    bool ends = false;
    dwarf_lineaddr(dwarf_onesrcline(lines, index), &address);
    dwarf_lineendsequence(dwarf_onesrcline(lines, index), &ends);
    return address < range.start || (address == range.start && ends);
  };
  std::size_t first = 0;
  for (std::size_t last = count; first < last;) {
    const std::size_t middle = first + (last - first) / 2;
    is_before(middle) ? first = middle + 1 : last = middle;
  }
  Dwarf_Line* line = dwarf_onesrcline(lines, first);
  if (line == nullptr) return;
  frame.function_file = FullPath(&unit, dwarf_linesrc(line, nullptr, nullptr));
  dwarf_lineno(line, &frame.function_line);
}

}  // namespace

std::unique_ptr<ElfFile> FindDebugFile(const ElfFile& file, const fs::path& path) {
  std::vector<std::string> roots = os::PathList("STALLPROF_DEBUG_PATH");
  roots.emplace_back("/usr/lib/debug");
  const std::string build_id = file.BuildId();
  GElf_Word checksum = 0;
  const char* link = dwelf_elf_gnu_debuglink(file.handle(), &checksum);

  std::vector<fs::path> candidates;
  std::error_code error;
  const fs::path directory = fs::weakly_canonical(path, error).parent_path();
  for (const fs::path root : roots) {
    if (build_id.size() > 2) {
      candidates.push_back(root / ".build-id" / build_id.substr(0, 2) /
                           (build_id.substr(2) + ".debug"));
    }
    if (link != nullptr) candidates.push_back(root / directory.relative_path() / link);
  }
  if (link != nullptr)
    candidates.insert(candidates.end(), {directory / link, directory / ".debug" / link});
  for (const fs::path& candidate : candidates) {
    std::unique_ptr<ElfFile> debug = ElfFile::Open(candidate);
    if (debug != nullptr &&
        (build_id.empty() ? LinkChecksum(*debug) == checksum : debug->BuildId() == build_id)) {
      return debug;
    }
  }
  return nullptr;
}

std::unique_ptr<DebugInfo> DebugInfo::Open(const ElfFile& file) {
  std::unique_ptr<ElfFile> inflated = InflateDebugSections(file);
  Dwarf* dwarf = dwarf_begin_elf((inflated ? *inflated : file).handle(), DWARF_C_READ, nullptr);
  if (dwarf == nullptr) return nullptr;
  return std::unique_ptr<DebugInfo>(new DebugInfo(std::move(inflated), dwarf));
}

DebugInfo::DebugInfo(std::unique_ptr<ElfFile> inflated, Dwarf* dwarf)
    : inflated_(std::move(inflated)), dwarf_(dwarf) {
  Dwarf_Die unit;
  for (Dwarf_CU* at = nullptr;
       dwarf_get_units(dwarf, at, &at, nullptr, nullptr, &unit, nullptr) == 0;) {
    AddRanges(unit, units_);
  }
  SortByAddress(units_);
}

DebugInfo::~DebugInfo() { dwarf_end(dwarf_); }

void DebugInfo::AddRanges(Dwarf_Die entry, std::vector<Covered>& ranges) {
  Dwarf_Addr base = 0;
  AddressRange range{};
  for (std::ptrdiff_t at = 0;
       (at = dwarf_ranges(&entry, at, &base, &range.start, &range.end)) > 0;) {
    // The linker moves the code that it has discarded to address 0.
    if (range.start != 0 && range.start < range.end) ranges.push_back({range, entry});
  }
}

void DebugInfo::AddFunctions(Dwarf_Die parent, int depth, std::vector<Covered>& functions) {
  Dwarf_Die child;
  if (depth > kMaxNesting) return;
  for (int more = dwarf_child(&parent, &child); more == 0; more = dwarf_siblingof(&child, &child)) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_subprogram) AddRanges(child, functions);
    if (tag != DW_TAG_inlined_subroutine) AddFunctions(child, depth + 1, functions);
  }
}

const std::vector<DebugInfo::Covered>& DebugInfo::FunctionsOf(Dwarf_Die unit) {
  const auto [known, is_new] = functions_.try_emplace(unit.addr);
  if (is_new) {
    AddFunctions(WholeUnit(unit), 0, known->second);
    SortByAddress(known->second);
  }
  return known->second;
}

std::optional<Dwarf_Die> DebugInfo::UnitAt(std::uint64_t address) const {
  const Covered* unit = Lookup(units_, address);
  return unit == nullptr ? std::nullopt : std::optional(unit->entry);
}

std::optional<Dwarf_Die> DebugInfo::FunctionAt(std::uint64_t address) {
  const std::optional<Dwarf_Die> unit = UnitAt(address);
  const Covered* function = unit ? Lookup(FunctionsOf(*unit), address) : nullptr;
  return function == nullptr ? std::nullopt : std::optional(function->entry);
}

std::vector<SourceFrame> DebugInfo::FramesAt(std::uint64_t address) {
  const Covered* covering_unit = Lookup(units_, address);
  if (covering_unit == nullptr) return {};
  Dwarf_Die unit = covering_unit->entry;
  SourceFrame frame{.is_fortran = IsFortran(&unit)};
  const Covered* function = Lookup(FunctionsOf(unit), address);
  std::vector<Dwarf_Die> scopes;
  if (function != nullptr) {
    scopes.push_back(function->entry);
    AddInlinedCalls(function->entry, address, scopes);
  }
  if (Dwarf_Line* line = LineAt(unit, address, scopes)) {
    frame.file = FullPath(&unit, dwarf_linesrc(line, nullptr, nullptr));
    dwarf_lineno(line, &frame.line);
    dwarf_linecol(line, &frame.column);
  }
  if (function == nullptr) return {frame};

  std::vector<SourceFrame> frames;
  for (; !scopes.empty(); scopes.pop_back()) {
    Dwarf_Die* scope = &scopes.back();
    frame.inlined = scopes.size() > 1;
    NameFunction(scope, frame);
    if (!frame.inlined && frame.function_line == 0) PlaceByFirstLine(unit, scope, frame);
    frames.push_back(frame);
    frame = {.file = FileOf(scope, DW_AT_call_file),
             .line = NumberOf(scope, DW_AT_call_line),
             .column = NumberOf(scope, DW_AT_call_column),
             .is_fortran = frame.is_fortran};
  }
  return frames;
}

}  // namespace stallprof::binary
