#include "binary/data/module_data.h"

#include <dwarf.h>
#include <elf.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "binary/debug_info.h"
#include "binary/dwarf_entry.h"

namespace stallprof::binary {
namespace {

// These bound the memory and the time that one file takes.
constexpr std::size_t kMostInstructionsKept = 50'000;
constexpr std::size_t kMostInstructionsAnalysed = 1'500'000;
constexpr std::uint64_t kLongestFunctionBytes = 6 * ValueFlow::kMostInstructions;
constexpr std::uint64_t kShortestPreparedBytes = 2000;
constexpr std::uint64_t kMostPreparedBytes = 200'000;

// Saved registers and small variables lie above an array whose size is set at run time.
constexpr std::uint64_t kFixedPartBytes = 1024;

std::optional<std::uint64_t> AddressIn(const LocalPlace& place, const FrameRegisters& frame,
                                       const Architecture& architecture) {
  if (place.is_value || place.is_piece || place.then_add) return std::nullopt;
  if (place.base == LocalPlace::kCallFrame) return frame.call_frame + place.offset;
  if (place.base == architecture.stack_pointer) return frame.stack_pointer + place.offset;
  if (place.base == architecture.frame_pointer) return frame.frame_pointer + place.offset;
  return std::nullopt;
}

}  // namespace

ModuleData::ModuleData(Binary& binary)
    : binary_(binary),
      debug_info_(binary.debug_info()),
      architecture_(ArchitectureOf(binary.elf().machine())),
      imports_(binary.elf()),
      index_(debug_info_ == nullptr ? nullptr : debug_info_->handle()) {}

bool ModuleData::HasTypesAt(std::uint64_t pc) {
  return debug_info_ != nullptr && debug_info_->UnitAt(pc).has_value();
}

bool ModuleData::IsWritableGlobal(std::uint64_t address) const {
  if (!binary_.HasVariableAt(address)) return false;
  const std::optional<NamedRange> section = binary_.elf().SectionAt(address);
  return !section || (section->name != ".rodata" && section->name != ".data.rel.ro");
}

// x86-64 code has a variable's address in 32 bits: whole, or counted from the instruction's end.
bool ModuleData::MayWriteGlobal(std::uint64_t pc) {
  constexpr std::uint8_t kLoadOpcode = 0x8b;
  const ElfFile& elf = binary_.elf();
  if (debug_info_ != nullptr || elf.machine() != EM_X86_64) return true;
  const std::optional<AddressRange> range = binary_.FunctionRangeAt(pc);
  if (!range || elf.Segments().empty()) return false;
  const AddressRange image{elf.Segments().front().range.start, elf.Segments().back().range.end};
  const std::span<const std::uint8_t> code = elf.Bytes(*range);
  const bool is_fixed = elf.HasFixedAddresses();
  for (std::size_t at = 1; at + 4 <= code.size(); ++at) {
    std::int32_t word = 0;
    std::memcpy(&word, &code[at], sizeof word);
    if (is_fixed && image.Holds(word) && IsWritableGlobal(word)) return true;
    const bool is_relative = at >= 2 && (code[at - 1] & 0xc7) == 0x05;
    if (!is_relative) continue;
    const std::uint64_t target = range->start + at + sizeof word + word;
    const ImportSlot* slot = imports_.InSlot(target);
    if (slot != nullptr ? IsWritableGlobal(slot->address)
                        : code[at - 2] != kLoadOpcode && IsWritableGlobal(target)) {
      return true;
    }
  }
  return false;
}

std::vector<Local> ModuleData::LocalsAt(std::uint64_t pc) {
  const std::optional<Dwarf_Die> function =
      debug_info_ == nullptr ? std::nullopt : debug_info_->FunctionAt(pc);
  return function ? ReadLocals(*function, *architecture_, types_) : std::vector<Local>();
}

FunctionData::Signature ModuleData::SignatureAt(std::uint64_t start) {
  FunctionData::Signature signature{binary_.elf().machine() == EM_X86_64 ? 8 : 0, false};
  std::optional<Dwarf_Die> function =
      debug_info_ == nullptr ? std::nullopt : debug_info_->FunctionAt(start);
  if (!function) return signature;
  const Type::Kind result = types_.TypeOf(*function).kind;
  signature.returns_pointer = result == Type::Kind::kPointer || result == Type::Kind::kRecord;
  // A function's first range is the one with its entry.
  Dwarf_Addr base = 0;
  AddressRange first{};
  if (dwarf_ranges(&*function, 0, &base, &first.start, &first.end) > 0 && first.start != start) {
    signature.return_address_bytes.reset();
  }
  return signature;
}

ModuleData::Analysed ModuleData::Analyse(AddressRange range) {
  FunctionCode code(*architecture_, range.start, binary_.elf().Bytes(range));
  const std::size_t size = code.size();
  if (size == 0 || size > ValueFlow::kMostInstructions) return {nullptr, size};
  imports_.MarkDeadEnds(code);
  return {std::make_shared<FunctionData>(std::move(code), imports_, LocalsAt(range.start),
                                         SignatureAt(range.start)),
          size};
}

ModuleData::Prepared* ModuleData::PreparedAt(AddressRange range) {
  const std::uint64_t bytes = range.end - range.start;
  if (debug_info_ != nullptr || architecture_ == nullptr || bytes < kShortestPreparedBytes) {
    return nullptr;
  }
  const std::scoped_lock lock(prepared_mutex_);
  if (!prepared_.contains(range.start)) {
    if (prepared_bytes_ + bytes > kMostPreparedBytes) return nullptr;
    prepared_bytes_ += bytes;
  }
  return &prepared_[range.start];
}

void ModuleData::Prepare(std::uint64_t pc) {
  const std::optional<AddressRange> range = binary_.FunctionRangeAt(pc);
  if (Prepared* prepared = range ? PreparedAt(*range) : nullptr) {
    if (prepared->is_begun.exchange(true)) return;
    std::call_once(prepared->once, [&] { prepared->analysed = Analyse(*range); });
  }
}

std::shared_ptr<FunctionData> ModuleData::FunctionAt(std::uint64_t pc) {
  const std::optional<AddressRange> range = binary_.FunctionRangeAt(pc);
  if (!range || architecture_ == nullptr || range->end - range->start > kLongestFunctionBytes) {
    return nullptr;
  }
  if (const auto known = functions_.find(range->start); known != functions_.end()) {
    known->second.last_use = ++uses_;
    return known->second.function;
  }
  if (instructions_analysed_ > kMostInstructionsAnalysed) return nullptr;
  std::optional<Analysed> analysed;
  if (Prepared* prepared = PreparedAt(*range)) {
    prepared->is_begun = true;
    std::call_once(prepared->once, [] {});
    analysed = std::exchange(prepared->analysed, std::nullopt);
  }
  if (!analysed) analysed = Analyse(*range);
  instructions_analysed_ += analysed->instructions;
  if (analysed->function != nullptr) instructions_kept_ += analysed->instructions;
  MakeRoom();
  functions_[range->start] = {analysed->function, ++uses_};
  return analysed->function;
}

void ModuleData::MakeRoom() {
  while (instructions_kept_ > kMostInstructionsKept && !functions_.empty()) {
    const auto oldest = std::ranges::min_element(
        functions_, {}, [](const auto& each) { return each.second.last_use; });
    if (oldest->second.function != nullptr)
      instructions_kept_ -= oldest->second.function->code().size();
    functions_.erase(oldest);
  }
}

SourceVariable ModuleData::Declared(Dwarf_Die entry, AddressRange range) {
  const char* name = StringOf(&entry, DW_AT_name);
  return {name == nullptr ? "" : name,
          range,
          &types_.TypeOf(entry),
          FileOf(&entry, DW_AT_decl_file),
          NumberOf(&entry, DW_AT_decl_line),
          IsInFortran(&entry)};
}

// The members of a common block follow one another, if their sizes add up to the block's.
std::optional<UnitIndex::Found> ModuleData::MemberInOrder(const Variable& block,
                                                          std::uint64_t address) {
  const std::optional<Dwarf_Die> entry =
      index_.CommonBlock(block.name.substr(1, block.name.size() - 2));
  if (!entry) return std::nullopt;
  std::optional<UnitIndex::Found> found;
  AddressRange range{block.range.start, block.range.start};
  ForEachChild(*entry, [&](Dwarf_Die& member) {
    range = {range.end, range.end + types_.TypeOf(member).bytes};
    if (range.Holds(address)) found = {member, range};
  });
  return range.end == block.range.end ? found : std::nullopt;
}

const SourceVariable& ModuleData::VariableIn(const Variable& symbol, std::uint64_t address,
                                             bool is_thread_local, std::uint64_t user) {
  std::optional<UnitIndex::Found> found;
  if (debug_info_ != nullptr && !symbol.is_section) {
    if (const std::optional<Dwarf_Die> unit = debug_info_->UnitAt(user)) index_.Read(*unit);
    found = index_.VariableAt(address, symbol.range, is_thread_local);
    if (!found && symbol.name.starts_with('/')) found = MemberInOrder(symbol, address);
  }
  const AddressRange range = found ? found->range : symbol.range;
  const auto [known, is_new] = variables_.try_emplace({range.start, is_thread_local});
  if (is_new) {
    const bool is_one_variable = !symbol.is_section && !symbol.name.starts_with('/');
    known->second = found ? Declared(found->entry, range)
                          : SourceVariable{is_one_variable ? symbol.name : "", range};
  }
  return known->second;
}

const std::vector<Local>& ModuleData::LargeLocalsAt(std::uint64_t pc, std::int64_t least_bytes) {
  const std::optional<Dwarf_Die> function =
      debug_info_ == nullptr ? std::nullopt : debug_info_->FunctionAt(pc);
  const auto [known, is_new] = large_locals_.try_emplace(function ? function->addr : nullptr);
  if (is_new) {
    known->second = LocalsAt(pc);
    std::erase_if(known->second, [least_bytes](const Local& local) {
      const bool has_free_size = local.type->kind == Type::Kind::kArray && local.type->bytes == 0;
      return local.is_parameter || (local.type->bytes < least_bytes && !has_free_size);
    });
  }
  return known->second;
}

// Variables of different blocks share slots, so the scope decides between them.
std::optional<SourceVariable> ModuleData::LocalAt(const FrameRegisters& frame,
                                                  std::uint64_t address, std::int64_t least_bytes) {
  if (architecture_ == nullptr) return std::nullopt;
  std::vector<std::pair<const Local*, AddressRange>> around;
  std::vector<const Local*> free_sized;
  for (const Local& local : LargeLocalsAt(frame.pc, least_bytes)) {
    if (local.type->bytes == 0 && local.IsInScope(frame.pc)) free_sized.push_back(&local);
    for (const LocalPlace& place : local.places) {
      const std::optional<std::uint64_t> start = AddressIn(place, frame, *architecture_);
      if (!start || (place.range && !place.range->Holds(frame.pc))) continue;
      const AddressRange range{*start, *start + local.type->bytes};
      if (range.Holds(address)) around.emplace_back(&local, range);
    }
  }
  if (around.size() > 1) {
    std::erase_if(around, [&](const auto& each) { return !each.first->IsInScope(frame.pc); });
  }
  if (around.empty() && free_sized.size() == 1 && address + kFixedPartBytes < frame.call_frame) {
    around.emplace_back(free_sized[0], AddressRange{});
  }
  if (around.size() != 1 || around[0].first->name.empty()) return std::nullopt;
  SourceVariable variable = Declared(around[0].first->entry, around[0].second);
  variable.inlined_function = around[0].first->function;
  return variable;
}

}  // namespace stallprof::binary
