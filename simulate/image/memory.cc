#include "simulate/image/memory.h"

#include <algorithm>

namespace stallprof::simulate {
namespace {

using binary::AddressRange;
using recording::DataRecord;

// glibc's record of a thread, above the thread pointer.
constexpr std::uint64_t kThreadRecordBytes = 2304;
// A function that calls none may keep data this far below the stack pointer.
constexpr std::uint64_t kRedZoneBytes = 128;

std::uint64_t RoundedUp(std::uint64_t value, std::uint64_t unit) {
  return (value + unit - 1) / unit * unit;
}

void Narrow(AddressRange& range, AddressRange to) {
  range = {std::max(range.start, to.start), std::min(range.end, to.end)};
}

// The entry that holds the address, or null. `alike` is narrowed to it, or to the gap.
template <typename Map>
auto* AreaAt(Map& areas, std::uint64_t address, AddressRange& alike) {
  const auto above = areas.upper_bound(address);
  auto* found = above == areas.begin() ? nullptr : &*std::prev(above);
  if (above != areas.end()) Narrow(alike, {0, above->first});
  if (found == nullptr) return found;
  const bool holds = address < found->second.end;
  Narrow(alike, holds ? AddressRange{found->first, found->second.end}
                      : AddressRange{found->second.end, alike.end});
  return holds ? found : nullptr;
}

template <typename Map>
auto FirstOverlapping(Map& areas, AddressRange range) {
  const auto above = areas.upper_bound(range.start);
  return above != areas.begin() && std::prev(above)->second.end > range.start ? std::prev(above)
                                                                              : above;
}

// To where an allocator can put the next block, so that the shadow needs no finer cells.
AddressRange ExtentOf(const Block& block) {
  return {block.start, block.start + RoundedUp(std::max<std::uint64_t>(block.bytes, 1),
                                               block.start % 16 == 0 && block.bytes > 8 ? 16 : 8)};
}

std::uint64_t StorageBytes(const binary::Binary& file) {
  const binary::ThreadSegment segment = file.elf().FindThreadSegment();
  return RoundedUp(segment.bytes, std::max<std::uint64_t>(segment.alignment, 1));
}

}  // namespace

Memory::Memory(Code& code, DataList& data, bool needs_types, Listener listener)
    : code_(code), data_(data), needs_types_(needs_types), listener_(std::move(listener)) {}

Owner Memory::Begin(const Block& block) {
  if (unused_blocks_.empty()) {
    unused_blocks_.push_back(blocks_.size());
    blocks_.emplace_back();
  }
  const std::uint32_t id = unused_blocks_.back();
  unused_blocks_.pop_back();
  blocks_[id] = block;
  Data& data = data_[block.data];
  data.live_bytes += block.bytes;
  ++data.live_blocks;
  if (data.live_bytes > data.record.peak_bytes) {
    data.record.peak_bytes = data.live_bytes;
    data.record.peak_blocks = data.live_blocks;
    data.is_changed = true;
  }
  if (data.names != 0) listener_(id, block, /*is_new=*/true);
  return {block.data, id};
}

void Memory::End(std::uint32_t id) {
  if (blocks_[id].data == 0) return;
  Data& data = data_[blocks_[id].data];
  data.live_bytes -= blocks_[id].bytes;
  --data.live_blocks;
  if (data.names != 0) listener_(id, blocks_[id], /*is_new=*/false);
  blocks_[id] = {};
  unused_blocks_.push_back(id);
}

void Memory::Drop(Areas& areas, AddressRange range) {
  for (auto at = FirstOverlapping(areas, range); at != areas.end() && at->first < range.end;) {
    End(at->second.owner.block);
    Forget({at->first, at->second.end});
    at = areas.erase(at);
  }
}

void Memory::DropNames(AddressRange range, bool restores) {
  for (auto at = FirstOverlapping(names_, range); at != names_.end() && at->first < range.end;) {
    const Area& name = at->second;
    const Block& under = blocks_[name.owner.block];
    Forget({at->first, name.end});
    if (restores && under.data == name.owner.data && under.data != 0) {
      AddressRange covered{at->first, name.end};
      Narrow(covered, ExtentOf(under));
      shadow_.Paint(covered, name.owner);
    }
    End(static_cast<std::uint32_t>(name.pointer));
    at = names_.erase(at);
  }
}

void Memory::Allocate(const Block& block) {
  shadow_.Paint(ExtentOf(block), Begin(block), Shadow::Use::kBlock);
}

std::optional<Block> Memory::Free(std::uint64_t address) {
  AddressRange ignored{};
  const auto* name = AreaAt(names_, address, ignored);
  const std::uint32_t id = (name != nullptr ? name->second.owner : shadow_.At(address)).block;
  const Block block = blocks_[id];
  if (block.start != address || block.data == 0) return std::nullopt;
  if (data_[block.data].record.kind != DataRecord::kSite && block.data != DataList::kUnknown) {
    return std::nullopt;
  }
  DropNames(ExtentOf(block), /*restores=*/false);
  shadow_.Paint(ExtentOf(block), {DataList::kUnknown}, Shadow::Use::kGap);
  End(id);
  return block;
}

void Memory::NameRange(AddressRange range, const std::string& name) {
  constexpr std::uint64_t kAddressSpace = std::uint64_t{1} << 38;  // Valgrind's.
  if (range.start >= range.end || range.end - range.start > kAddressSpace) return;
  DropNames(range, /*restores=*/true);
  if (name.empty()) return;
  AddressRange ignored{};
  const DataRecord::Kind kind =
      AreaAt(code_.loaded(), range.start, ignored) != nullptr ? DataRecord::kNamedStatic
      : AreaAt(stacks_, range.start, ignored) != nullptr      ? DataRecord::kNamedStack
                                                              : DataRecord::kNamedHeap;
  const Owner under = At(range.start, 0);
  const Owner owner = Begin({range.start, range.end - range.start, data_.ForText(kind, name)});
  names_[range.start] = {range.end, under, owner.block};
  shadow_.Paint(range, owner);
}

void Memory::Map(AddressRange range, const std::string& path, std::optional<Callers::Id> caller) {
  Unmap(range);
  if (caller || !path.empty())
    mappings_[range.start] = {.end = range.end, .path = path, .caller = caller};
}

// What is left of a mapping becomes one of its own.
void Memory::Unmap(AddressRange range) {
  std::vector<std::pair<std::uint64_t, Area>> rests;
  for (auto at = FirstOverlapping(mappings_, range); at != mappings_.end() && at->first < range.end;
       ++at) {
    Area rest = at->second;
    rest.owner = {};
    if (rest.end > range.end) rests.emplace_back(range.end, rest);
    rest.end = range.start;
    if (at->first < range.start) rests.emplace_back(at->first, rest);
  }
  Drop(mappings_, range);
  mappings_.insert(rests.begin(), rests.end());
  Drop(variables_, range);
  DropNames(range, /*restores=*/false);
  Forget(range);
}

// Only the program's own thread-local variables have a place that is known from its file.
void Memory::AddThread(AddressRange stack, std::uint64_t thread_pointer) {
  constexpr std::uint64_t kSlackBytes = 64;  // For the alignment of the libraries' parts.
  std::uint64_t bytes = kSlackBytes;
  for (const auto& [start, module] : code_.loaded()) {
    if (module.file != nullptr) bytes += StorageBytes(*module.file);
  }
  // Valgrind guesses a stack's extent from its mapping, which may be the whole heap.
  const auto is_heap = [this](std::uint64_t address) {
    return data_[shadow_.At(address).data].record.kind == DataRecord::kSite;
  };
  if (!is_heap(stack.end - Shadow::kPageBytes) && !is_heap(thread_pointer)) {
    stacks_[stack.start] = {stack.end};
    Forget(stack);
  }
  if (thread_pointer < bytes) return;
  storage_[thread_pointer - bytes] = {thread_pointer + kThreadRecordBytes, {}, thread_pointer};
  Forget({thread_pointer - bytes, thread_pointer + kThreadRecordBytes});
}

void Memory::RemoveThread(AddressRange stack, std::uint64_t thread_pointer) {
  AddressRange ignored{};
  if (const auto* storage = AreaAt(storage_, thread_pointer, ignored)) {
    const AddressRange range{storage->first, storage->second.end};
    Drop(variables_, range);
    Drop(storage_, range);
  }
  if (stacks_.contains(stack.start)) Drop(stacks_, stack);
}

void Memory::AddFrame(AddressRange range, std::uint64_t frame_pointer, Frame call) {
  const binary::Binary* file = code_.BinaryOf(call);
  AddressRange stack = range;
  if (file == nullptr || !file->MayHaveDwarf() || AreaAt(stacks_, range.start, stack) == nullptr ||
      stack.end < range.end) {
    return;
  }
  frames_[range.start - kRedZoneBytes] = {range.end, {}, frame_pointer, call};
  Forget({range.start - kRedZoneBytes, range.end});
}

void Memory::RemoveFrame(std::uint64_t end) {
  AddressRange range{0, end};
  if (AreaAt(frames_, end - 1, range) == nullptr) return;
  Drop(variables_, range);
  DropNames(range, /*restores=*/false);
  Drop(frames_, range);
}

Owner Memory::OwnerOfVariable(AddressRange range, DataList::Id data) {
  const auto [known, is_new] = variables_.try_emplace(range.start, Area{range.end});
  if (is_new) known->second.owner = Begin({range.start, range.end - range.start, data});
  return known->second.owner;
}

Owner Memory::InFrame(const Areas::value_type& frame, std::uint64_t address, Frame user,
                      AddressRange& alike) {
  const Area& area = frame.second;
  binary::Binary& file = *code_.BinaryOf(area.call);
  const std::optional<AddressRange> function =
      file.FunctionRangeAt(recording::FrameAddress(area.call));
  const bool is_own = recording::FrameModule(user) == recording::FrameModule(area.call) &&
                      function && function->Holds(recording::FrameAddress(user));
  const std::optional<binary::SourceVariable> local =
      file.data().LocalAt({recording::FrameAddress(is_own ? user : area.call),
                           frame.first + kRedZoneBytes, area.pointer, area.end},
                          address, recording::kLargeFrameBytes);
  if (!local || local->range.end == 0) {
    Narrow(alike, {address & ~std::uint64_t{7}, (address | 7) + 1});
    return {DataList::kStack};
  }
  Narrow(alike, local->range);
  return OwnerOfVariable(local->range, data_.ForLocal(*local, area.call));
}

Owner Memory::InVariable(const Code::Loaded& module, const binary::Variable& symbol,
                         std::uint64_t bias, std::uint64_t address, Frame user,
                         AddressRange& alike) {
  const bool is_thread_local = bias != module.bias;
  const bool is_own = recording::FrameModule(user) == module.id;
  // DWARF is slow to open, and only a common block needs it to be split into buckets.
  const binary::SourceVariable source =
      !symbol.is_section && (needs_types_ || symbol.name.starts_with('/'))
          ? module.file->data().VariableIn(symbol, address - bias, is_thread_local,
                                           is_own ? recording::FrameAddress(user) : 0)
          : binary::SourceVariable{"", symbol.range};
  const DataList::Id data = data_.ForVariable(
      symbol, source, recording::MakeFrame(module.id, address - bias), user, is_thread_local);
  const AddressRange range{source.range.start + bias, source.range.end + bias};
  if (!symbol.is_section && range.Holds(address)) {
    Narrow(alike, range);
    return OwnerOfVariable(range, data);
  }
  // It is what lies between the symbols.
  constexpr std::uint64_t kStep = 16;
  AddressRange gap{address & ~(kStep - 1), (address | (kStep - 1)) + 1};
  for (std::uint64_t at = gap.start; at < gap.end; ++at) {
    if (module.file->IsInVariable(at - bias)) gap = {address, address + 1};
  }
  Narrow(alike, gap);
  return {data};
}

Owner Memory::InModule(const Code::Loaded& module, std::uint64_t address, Frame user,
                       AddressRange& alike) {
  const std::optional<binary::Variable> symbol =
      module.file == nullptr ? std::nullopt : module.file->VariableAt(address - module.bias);
  if (symbol) return InVariable(module, *symbol, module.bias, address, user, alike);
  if (module.file != nullptr) Narrow(alike, {address, address + 1});
  return {DataList::kUnknown};
}

Owner Memory::InThreadStorage(const Area& storage, std::uint64_t address, Frame user,
                              AddressRange& alike) {
  const auto program = std::ranges::find_if(code_.loaded(), [this](const auto& entry) {
    return code_.modules()[entry.second.id - 1].record.role == recording::ModuleRecord::kProgram;
  });
  if (program == code_.loaded().end() || program->second.file == nullptr) {
    return {DataList::kThreadStorage};
  }
  const Code::Loaded& module = program->second;
  const AddressRange own{storage.pointer - StorageBytes(*module.file), storage.pointer};
  if (!own.Holds(address)) {
    Narrow(alike,
           address < own.start ? AddressRange{0, own.start} : AddressRange{own.end, alike.end});
    return {DataList::kThreadStorage};
  }
  const std::optional<binary::Variable> symbol = module.file->ThreadVariableAt(address - own.start);
  if (symbol) return InVariable(module, *symbol, own.start, address, user, alike);
  Narrow(alike, {address, address + 1});
  return {DataList::kThreadStorage};
}

Owner Memory::Locate(std::uint64_t address, Frame user, AddressRange& alike) {
  if (const auto* name = AreaAt(names_, address, alike)) {
    const auto block = static_cast<std::uint32_t>(name->second.pointer);
    return {blocks_[block].data, block};
  }
  if (const auto* variable = AreaAt(variables_, address, alike)) return variable->second.owner;
  if (const auto* storage = AreaAt(storage_, address, alike)) {
    return InThreadStorage(storage->second, address, user, alike);
  }
  if (const auto* frame = AreaAt(frames_, address, alike))
    return InFrame(*frame, address, user, alike);
  if (AreaAt(stacks_, address, alike) != nullptr) return {DataList::kStack};
  if (const auto* module = AreaAt(code_.loaded(), address, alike)) {
    return InModule(module->second, address, user, alike);
  }
  auto* mapping = AreaAt(mappings_, address, alike);
  if (mapping == nullptr) return {DataList::kUnknown};
  Area& area = mapping->second;
  if (area.owner.data == 0) {
    const std::uint64_t bytes = area.end - mapping->first;
    area.owner = Begin({mapping->first, bytes,
                        area.path.empty() ? data_.ForSite(*area.caller, /*is_mapping=*/true, bytes)
                                          : data_.ForText(DataRecord::kFile, area.path)});
  }
  return area.owner;
}

Owner Memory::Resolve(std::uint64_t address, Frame user) {
  const std::uint64_t page = address & ~(Shadow::kPageBytes - 1);
  AddressRange alike{page, page + Shadow::kPageBytes};
  const Owner owner = Locate(address, user, alike);
  const Shadow::Use use =
      owner.data == DataList::kUnknown ? Shadow::Use::kGap : Shadow::Use::kOther;
  if (alike.Holds(address)) shadow_.PaintBlanks(alike, owner, use);
  return owner;
}

}  // namespace stallprof::simulate
