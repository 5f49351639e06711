#include "binary/binary.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "binary/code/function_loops.h"
#include "binary/data/module_data.h"
#include "binary/debug_info.h"
#include "binary/demangle.h"
#include "binary/go_frames.h"
#include "os/files.h"

namespace stallprof::binary {
namespace {

// Of several names for one address, the public one: `malloc` before `__libc_malloc`.
void KeepBestNames(std::vector<ElfSymbol>& symbols) {
  const auto rank = [](const ElfSymbol& symbol) {
    return std::tuple(symbol.range.start == symbol.range.end, symbol.is_local,
                      symbol.name.find_first_not_of('_'), symbol.name.size(), symbol.name);
  };
  std::ranges::sort(symbols, [&rank](const ElfSymbol& left, const ElfSymbol& right) {
    return left.range.start != right.range.start ? left.range.start < right.range.start
                                                 : rank(left) < rank(right);
  });
  const auto same_start = [](const ElfSymbol& left, const ElfSymbol& right) {
    return left.range.start == right.range.start;
  };
  symbols.erase(std::unique(symbols.begin(), symbols.end(), same_start), symbols.end());
}

// The last symbol that starts at or before `address`, which need not hold it.
const ElfSymbol* SymbolBefore(const std::vector<ElfSymbol>& symbols, std::uint64_t address) {
  const auto after = std::ranges::upper_bound(
      symbols, address, {}, [](const ElfSymbol& symbol) { return symbol.range.start; });
  return after == symbols.begin() ? nullptr : &*(after - 1);
}

const ElfSymbol* SymbolHolding(const std::vector<ElfSymbol>& symbols, std::uint64_t address) {
  const ElfSymbol* symbol = SymbolBefore(symbols, address);
  return symbol != nullptr && symbol->range.Holds(address) ? symbol : nullptr;
}

// Go's names have dots of their own, as in sort.Ints, which start no suffix of a compiler's.
bool IsGoName(std::string_view symbol, const ElfFile& elf) {
  return symbol.find('.') != std::string_view::npos && !symbol.starts_with("_Z") && IsGo(elf);
}

bool IsSameFile(const ElfFile& elf, const BinaryIdentity& identity) {
  // A recording keeps the first 32 bytes of a build ID.
  if (!identity.build_id.empty()) return elf.BuildId().substr(0, 64) == identity.build_id;
  struct stat file {};
  return stat(identity.path.c_str(), &file) == 0 &&
         static_cast<std::uint64_t>(file.st_size) == identity.file_bytes &&
         os::ModifiedNs(file) == identity.modified_ns;
}

std::unique_ptr<ElfFile> OpenInPlace(const BinaryIdentity& identity) {
  return identity.is_vdso ? ElfFile::OpenVdso() : ElfFile::Open(identity.path);
}

std::unique_ptr<ElfFile> OpenFromPerfCache(const BinaryIdentity& identity) {
  const char* home = std::getenv("HOME");
  const std::string& id = identity.build_id;
  if (home == nullptr || id.size() <= 2) return nullptr;
  const std::string entry =
      fmt::format("{}/.debug/.build-id/{}/{}", home, id.substr(0, 2), id.substr(2));
  // Old versions of perf make the entry the file itself.
  for (const char* name : {"/elf", "/vdso", ""}) {
    std::unique_ptr<ElfFile> elf = ElfFile::Open(entry + name);
    if (elf != nullptr && IsSameFile(*elf, identity)) return elf;
  }
  return nullptr;
}

}  // namespace

std::unique_ptr<ElfFile> FindBuild(const BinaryIdentity& identity) {
  std::unique_ptr<ElfFile> elf = OpenInPlace(identity);
  if (elf != nullptr && IsSameFile(*elf, identity)) return elf;
  return OpenFromPerfCache(identity);
}

std::string BriefList(const std::vector<std::string>& paths) {
  const std::size_t listed = std::min<std::size_t>(paths.size(), 3);
  return fmt::format(
      "{}{}", fmt::join(std::span(paths).first(listed), ", "),
      paths.size() > listed ? fmt::format(" and {} more", paths.size() - listed) : "");
}

std::string OffsetName(const std::string& module_name, std::uint64_t address) {
  return fmt::format("{}+{:#x}", module_name, address);
}

absl::StatusOr<std::unique_ptr<Binary>> Binary::Open(const BinaryIdentity& identity) {
  if (identity.file_bytes == BinaryIdentity::kNeverSeen) {
    return absl::NotFoundError("was missing at the import");
  }
  std::unique_ptr<ElfFile> elf = FindBuild(identity);
  if (elf == nullptr) {
    return OpenInPlace(identity) == nullptr
               ? absl::NotFoundError("is gone or cannot be read")
               : absl::FailedPreconditionError("has changed since the run");
  }
  return Of(std::move(elf), identity.path);
}

std::unique_ptr<Binary> Binary::Of(std::unique_ptr<ElfFile> elf, const std::string& path) {
  std::unique_ptr<ElfFile> debug_elf =
      elf->HasSection(".debug_info") ? nullptr : FindDebugFile(*elf, path);
  return std::unique_ptr<Binary>(
      new Binary(BinaryIdentity{path}.Name(), std::move(elf), std::move(debug_elf)));
}

Binary::Binary(std::string name, std::unique_ptr<ElfFile> elf, std::unique_ptr<ElfFile> debug_elf)
    : name_(std::move(name)),
      elf_(std::move(elf)),
      debug_elf_(std::move(debug_elf)),
      may_have_dwarf_(debug_elf_ != nullptr || elf_->HasSection(".debug_info")),
      links_fortran_(elf_->Needs("libgfortran") || elf_->Needs("libifcore") ||
                     elf_->Needs("libflang") || elf_->Needs("libnvf")) {
  for (const ElfFile* file : {elf_.get(), debug_elf_.get()}) {
    if (file == nullptr) continue;
    for (const ElfSymbol& symbol : file->Symbols()) {
      (symbol.is_function ? functions_ : variables_).push_back(symbol);
      links_fortran_ |= symbol.name == "MAIN__";
    }
    std::ranges::copy(file->ThreadLocalSymbols(), std::back_inserter(thread_variables_));
  }
  KeepBestNames(functions_);
  KeepBestNames(variables_);
  KeepBestNames(thread_variables_);
}

Binary::~Binary() = default;

std::optional<AddressRange> Binary::FunctionRangeAt(std::uint64_t address) const {
  if (const std::optional<AddressRange> range = elf_->UnwindRangeAt(address)) return range;
  if (const ElfSymbol* symbol = SymbolHolding(functions_, address)) return symbol->range;
  // On AArch64 the linker's stubs have no unwind tables.
  const std::optional<NamedRange> section = elf_->SectionAt(address);
  return section && section->name == ".plt" ? std::optional(section->range) : std::nullopt;
}

const FunctionLoops* Binary::CodeAt(std::uint64_t address) const {
  const std::optional<AddressRange> range = FunctionRangeAt(address);
  const Architecture* architecture = range ? ArchitectureOf(elf_->machine()) : nullptr;
  if (architecture == nullptr) return nullptr;
  std::unique_lock lock(decoded_mutex_);
  Decoded& decoded = decoded_[range->start];
  lock.unlock();
  std::call_once(decoded.once, [&] {
    decoded.function =
        std::make_unique<FunctionLoops>(*architecture, range->start, elf_->Bytes(*range));
  });
  return decoded.function.get();
}

void Binary::NameFromSymbols(std::uint64_t address, SourceFrame& frame) const {
  const std::optional<AddressRange> range = FunctionRangeAt(address);
  const ElfSymbol* symbol = SymbolHolding(functions_, address);
  if (symbol == nullptr) {  // Assembly often gives a function no size.
    symbol = SymbolBefore(functions_, address);
    if (symbol != nullptr && symbol->range.start != (range ? range->start : address)) {
      symbol = nullptr;
    }
  }
  // DWARF has the better name for a Fortran procedure, and for a C function with only local names.
  const bool is_cxx = symbol != nullptr && symbol->name.starts_with("_Z");
  const bool is_openmp_body =
      symbol != nullptr && symbol->name.find("._omp_fn.") != std::string::npos;
  if (!frame.function.empty() && !is_cxx && !is_openmp_body &&
      (symbol == nullptr || symbol->is_local || frame.is_fortran)) {
    return;
  }
  if (symbol != nullptr && IsGoName(symbol->name, *elf_)) {
    frame.function = frame.function_key = symbol->name;
    return;
  }
  if (symbol != nullptr) {
    frame.is_fortran |= links_fortran_ && frame.file.empty();
    frame.function = Demangle(symbol->name, frame.is_fortran);
    frame.function_key = WithoutCloneSuffix(symbol->name);
    return;
  }
  const std::optional<NamedRange> section = elf_->SectionAt(address);
  frame.function = section && section->name.starts_with(".plt")
                       ? name_ + "@plt"
                       : OffsetName(name_, range ? range->start : address);
  frame.function_key = frame.function;
}

std::string Binary::FunctionNameAt(std::uint64_t address) const {
  SourceFrame frame;
  NameFromSymbols(address, frame);
  return frame.function;
}

DebugInfo* Binary::debug_info() {
  std::call_once(debug_info_once_, [this] {
    debug_info_ = DebugInfo::Open(debug_elf_ != nullptr ? *debug_elf_ : *elf_);
  });
  return debug_info_.get();
}

ModuleData& Binary::data() {
  std::call_once(data_once_, [this] { data_ = std::make_unique<ModuleData>(*this); });
  return *data_;
}

std::vector<SourceFrame> Binary::FramesAt(std::uint64_t address) {
  std::vector<SourceFrame> frames;
  if (debug_info() != nullptr) frames = debug_info()->FramesAt(address);
  if (frames.empty()) frames.emplace_back();
  NameFromSymbols(address, frames.back());
  std::erase_if(frames, [](const SourceFrame& frame) { return frame.function.empty(); });
  return frames;
}

Variable Binary::VariableOf(const ElfSymbol& symbol) const {
  const std::string_view name = symbol.name;
  if (IsGoName(name, *elf_)) return {std::string(name), symbol.range};
  if (links_fortran_ && name == "__BLNK__") return {"// (blank common)", symbol.range};
  // The only variables to which Fortran compilers add an underscore are common blocks.
  const bool is_common = links_fortran_ && !symbol.is_local && name.ends_with('_') &&
                         !name.starts_with('_') && name.find("_mp_") == std::string::npos;
  const std::string plain = Demangle(name, links_fortran_ && !symbol.is_local);
  return {is_common ? "/" + plain + "/" : plain, symbol.range};
}

std::optional<Variable> Binary::VariableAt(std::uint64_t address) const {
  if (const ElfSymbol* symbol = SymbolHolding(variables_, address)) return VariableOf(*symbol);
  const std::optional<NamedRange> section = elf_->SectionAt(address);
  if (!section) return std::nullopt;
  return Variable{fmt::format("{} {}", name_, section->name), section->range, true};
}

bool Binary::HasVariableAt(std::uint64_t start) const {
  const ElfSymbol* symbol = SymbolBefore(variables_, start);
  return symbol != nullptr && symbol->range.start == start;
}

bool Binary::IsInVariable(std::uint64_t address) const {
  return SymbolHolding(variables_, address) != nullptr;
}

std::optional<Variable> Binary::ThreadVariableAt(std::uint64_t offset) const {
  const ElfSymbol* symbol = SymbolHolding(thread_variables_, offset);
  return symbol == nullptr ? std::nullopt : std::optional(VariableOf(*symbol));
}

}  // namespace stallprof::binary
