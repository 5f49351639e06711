#include "collect/perf_data/snapshot_unwinder.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>

#include "recording/records.h"
#include STALLPROF_UNWIND_TARGET

namespace stallprof::collect::perf_data {
namespace {

// libunwind's names are macros for names with the architecture in them.
#define STALLPROF_QUOTED(name) #name
#define STALLPROF_SYMBOL(name) STALLPROF_QUOTED(name)

struct Libunwind {
  decltype(&unw_create_addr_space) create_space;
  decltype(&unw_destroy_addr_space) destroy_space;
  decltype(&unw_set_caching_policy) set_caching_policy;
  decltype(&unw_flush_cache) flush_cache;
  decltype(&unw_init_remote) start;
  decltype(&unw_step) step;
  decltype(&unw_get_reg) get_register;
  decltype(&unw_get_save_loc) get_save_location;
  decltype(&unw_is_signal_frame) is_signal_frame;
  // Exported for unwinders such as this one, but in no header.
  int (*search_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t*, unw_proc_info_t*, int, void*);
};

// Loaded on first use and kept to itself: every rank of `run` would pay for linking it, and its
// _Unwind_* functions would take over this program's exceptions. Null if it is not installed.
const Libunwind* Library() {
  static const std::optional<Libunwind> library = []() -> std::optional<Libunwind> {
    void* handle = dlopen(target::kLibrary, RTLD_NOW | RTLD_LOCAL);
    bool found = handle != nullptr;
    const auto bind = [&]<typename Function>(Function& function, const char* name) {
      function = found ? reinterpret_cast<Function>(dlsym(handle, name)) : nullptr;
      found = function != nullptr;
    };
    Libunwind bound{};
    bind(bound.create_space, STALLPROF_SYMBOL(unw_create_addr_space));
    bind(bound.destroy_space, STALLPROF_SYMBOL(unw_destroy_addr_space));
    bind(bound.set_caching_policy, STALLPROF_SYMBOL(unw_set_caching_policy));
    bind(bound.flush_cache, STALLPROF_SYMBOL(unw_flush_cache));
    bind(bound.start, STALLPROF_SYMBOL(unw_init_remote));
    bind(bound.step, STALLPROF_SYMBOL(unw_step));
    bind(bound.get_register, STALLPROF_SYMBOL(unw_get_reg));
    bind(bound.get_save_location, STALLPROF_SYMBOL(unw_get_save_loc));
    bind(bound.is_signal_frame, STALLPROF_SYMBOL(unw_is_signal_frame));
    bind(bound.search_table, STALLPROF_SYMBOL(UNW_OBJ(dwarf_search_unwind_table)));
    return found ? std::optional(bound) : std::nullopt;
  }();
  return library ? &*library : nullptr;
}

std::optional<std::uint64_t> RegisterOf(const UserRegisters& registers, unw_regnum_t number) {
  const std::optional<int> perf_number = target::PerfRegister(number);
  return perf_number ? registers.Get(*perf_number) : std::nullopt;
}

// Where libunwind is told that a module's index lies, since it may have been made here. No process
// has memory at this address.
constexpr std::uint64_t kIndexAddress = std::uint64_t{1} << 62;

bool ReadWord(std::span<const std::uint8_t> bytes, std::uint64_t offset, unw_word_t& value) {
  if (offset >= bytes.size()) return false;
  value = 0;
  std::memcpy(&value, bytes.data() + offset, std::min(sizeof value, bytes.size() - offset));
  return true;
}

// The process as libunwind sees it during one walk.
struct Remote {
  const Snapshot& snapshot;
  std::uint64_t stack_pointer;
  Module module{};  // Of the frame that is being left. Its tables are read from its file.
  std::optional<std::uint64_t> popped_frame_pointer_at;
  bool lacked_memory = false;
  bool lacked_table = false;

  bool ReadStack(std::uint64_t address, unw_word_t& value) const {
    const std::span<const std::byte> stack = std::as_bytes(snapshot.stack);
    const std::uint64_t offset = address - stack_pointer;
    if (offset >= stack.size() || stack.size() - offset < sizeof value) return false;
    std::memcpy(&value, stack.data() + offset, sizeof value);
    return true;
  }

  // libunwind reads bytes by the aligned word, which can jut out of a segment.
  bool ReadBinary(std::uint64_t address, unw_word_t& value) const {
    if (module.binary == nullptr) return false;
    for (const binary::Segment& segment : module.binary->segments) {
      if (ReadWord(segment.bytes, address - module.bias - segment.range.start, value)) return true;
    }
    const std::optional<binary::UnwindIndex>& index = module.binary->unwind_index;
    return index && ReadWord(index->pairs, address - kIndexAddress, value);
  }
};

int AccessRegister(unw_addr_space_t /*space*/, unw_regnum_t number, unw_word_t* value, int writes,
                   void* argument) {
  const auto held = RegisterOf(static_cast<Remote*>(argument)->snapshot.registers, number);
  if (writes != 0 || !held) return -UNW_EBADREG;
  *value = *held;
  return 0;
}

int AccessMemory(unw_addr_space_t space, unw_word_t address, unw_word_t* value, int writes,
                 void* argument) {
  Remote& remote = *static_cast<Remote*>(argument);
  if (writes != 0) return -UNW_EINVAL;
  if (remote.ReadStack(address, *value) || remote.ReadBinary(address, *value)) return 0;
  if (address == remote.popped_frame_pointer_at) {
    return AccessRegister(space, target::kFramePointer, value, 0, argument);
  }
  remote.lacked_memory = true;
  return -UNW_EINVAL;
}

int FindProcedure(unw_addr_space_t space, unw_word_t pc, unw_proc_info_t* procedure,
                  int needs_rules, void* argument) {
  Remote& remote = *static_cast<Remote*>(argument);
  const Module& module = remote.module;
  int result = -UNW_ENOINFO;
  if (module.binary != nullptr && module.binary->unwind_index && module.range.Holds(pc)) {
    const binary::UnwindIndex& index = *module.binary->unwind_index;
    unw_dyn_info_t table{};
    table.start_ip = module.range.start;
    table.end_ip = module.range.end;
    table.format = UNW_INFO_FORMAT_REMOTE_TABLE;
    table.u.rti.segbase = module.bias + index.address;
    table.u.rti.table_data = kIndexAddress;
    table.u.rti.table_len = index.pairs.size() / sizeof(unw_word_t);
    result = Library()->search_table(space, pc, &table, procedure, needs_rules, argument);
  }
  remote.lacked_table |= result < 0;
  return result;
}

unw_addr_space_t CreateSpace(const Libunwind& library) {
  unw_accessors_t accessors{};
  accessors.find_proc_info = FindProcedure;
  accessors.put_unwind_info = [](unw_addr_space_t, unw_proc_info_t*, void*) {};
  accessors.get_dyn_info_list_addr = [](unw_addr_space_t, unw_word_t*, void*) {
    return -UNW_ENOINFO;
  };
  accessors.access_mem = AccessMemory;
  accessors.access_reg = AccessRegister;
  accessors.access_fpreg = [](unw_addr_space_t, unw_regnum_t, unw_fpreg_t*, int, void*) {
    return -UNW_EBADREG;
  };
  unw_addr_space_t space = library.create_space(&accessors, /*byte order: this machine's*/ 0);
  if (space != nullptr) library.set_caching_policy(space, UNW_CACHE_GLOBAL);
  return space;
}

// In an epilogue the tables still place the frame pointer in a slot that has been popped. That lies
// below the snapshot, but its value is back in the register.
void NotePoppedFramePointer(const Libunwind& library, unw_cursor_t& cursor, Remote& remote) {
  unw_save_loc_t saved{};
  if (library.get_save_location(&cursor, target::kFramePointer, &saved) == 0 &&
      saved.type == UNW_SLT_MEMORY && saved.u.addr < remote.stack_pointer) {
    remote.popped_frame_pointer_at = saved.u.addr;
  }
}

// Go has no .eh_frame, but keeps frame pointers. The leaf may have no frame, or not yet, so its
// return address is found by its size. Nothing if it is not Go's code.
std::optional<WalkEnd> WalkGo(const AddressSpace& space, const Remote& remote,
                              std::vector<std::uint64_t>& addresses) {
  const Module& module = remote.module;
  if (module.binary->go_frames == nullptr) return std::nullopt;
  const std::optional<std::uint64_t> bytes =
      module.binary->go_frames->BytesAt(addresses.back() - module.bias);
  if (!bytes) return std::nullopt;
  unw_word_t frame = RegisterOf(remote.snapshot.registers, target::kFramePointer).value_or(0);
  std::uint64_t return_slot = remote.stack_pointer + *bytes - 8;
  bool has_frame = frame == return_slot - 8;
  while (addresses.size() < recording::kMaxFrames) {
    unw_word_t pc = 0;
    if (!remote.ReadStack(return_slot, pc) || space.CodeAt(pc) == nullptr) break;
    addresses.push_back(pc - 1);
    if (std::exchange(has_frame, true) && !remote.ReadStack(return_slot - 8, frame)) break;
    if (frame == 0) return WalkEnd::kComplete;
    if (frame <= return_slot) break;  // The runtime has changed stacks.
    return_slot = frame + 8;
  }
  return WalkEnd::kNoUnwindTable;
}

}  // namespace

SnapshotUnwinder::~SnapshotUnwinder() {
  if (unwind_space_ != nullptr) Library()->destroy_space(unwind_space_);
}

std::optional<std::uint64_t> SnapshotUnwinder::StackPointer(const UserRegisters& registers) {
  return RegisterOf(registers, UNW_REG_SP);
}

WalkEnd SnapshotUnwinder::Walk(const std::string& architecture, const AddressSpace& space,
                               const Snapshot& snapshot, std::vector<std::uint64_t>& addresses) {
  const WalkEnd end = FollowTables(architecture, space, snapshot, addresses);
  return end == WalkEnd::kNoUnwindTable && EndAtEntry(space, addresses) ? WalkEnd::kComplete : end;
}

// The loader's entry has no table, and that of a program without libc does not say that it is the
// outermost frame, so that the count of arguments passes for its return address.
bool SnapshotUnwinder::EndAtEntry(const AddressSpace& space,
                                  std::vector<std::uint64_t>& addresses) {
  constexpr std::uint64_t kStubBytes = 64;
  const std::size_t frames = addresses.size() - (space.CodeAt(addresses.back()) == nullptr ? 1 : 0);
  const Mapping* code = frames == 0 ? nullptr : space.CodeAt(addresses[frames - 1]);
  if (code == nullptr) return false;
  const Module module = ModuleOf(*code, files_);
  if (module.binary == nullptr) return false;
  const std::uint64_t address = addresses[frames - 1] - module.bias;
  const std::uint64_t entry = module.binary->elf->EntryPoint();
  const std::optional<binary::AddressRange> function = module.binary->elf->UnwindRangeAt(address);
  if (function ? function->start != entry : frames == 1 || address - entry >= kStubBytes) {
    return false;
  }
  addresses.resize(frames);
  return true;
}

WalkEnd SnapshotUnwinder::FollowTables(const std::string& architecture, const AddressSpace& space,
                                       const Snapshot& snapshot,
                                       std::vector<std::uint64_t>& addresses) {
  const std::optional<std::uint64_t> first_pc = RegisterOf(snapshot.registers, UNW_REG_IP);
  const std::optional<std::uint64_t> stack_pointer = StackPointer(snapshot.registers);
  if ((!architecture.empty() && architecture != target::kArchitecture) || !first_pc ||
      !stack_pointer) {
    return WalkEnd::kOtherArchitecture;
  }
  addresses.push_back(*first_pc);
  const Libunwind* library = Library();
  if (library != nullptr && unwind_space_ == nullptr) unwind_space_ = CreateSpace(*library);
  if (unwind_space_ == nullptr) return WalkEnd::kNoLibunwind;
  // libunwind remembers rules by address alone.
  if (std::exchange(cached_code_version_, space.code_version()) != space.code_version()) {
    library->flush_cache(unwind_space_, 0, 0);
  }

  Remote remote{snapshot, *stack_pointer};
  unw_cursor_t cursor;
  if (library->start(&cursor, unwind_space_, &remote) < 0) return WalkEnd::kOtherArchitecture;
  const Mapping* last_code = nullptr;
  while (addresses.size() < recording::kMaxFrames) {
    const Mapping* code = space.CodeAt(addresses.back());
    if (code == nullptr) return WalkEnd::kNoUnwindTable;
    if (std::exchange(last_code, code) != code) remote.module = ModuleOf(*code, files_);
    if (remote.module.binary == nullptr) return WalkEnd::kNoBinary;
    if (remote.module.binary->machine != target::kMachine) return WalkEnd::kOtherArchitecture;
    if (addresses.size() == 1) {
      if (const std::optional<WalkEnd> end = WalkGo(space, remote, addresses)) return *end;
    }

    bool was_signal = !target::kKnowsSignalFrameAfterStep && library->is_signal_frame(&cursor) > 0;
    remote.lacked_memory = false;
    const int stepped = library->step(&cursor);
    // Without a table libunwind guesses, and a wrong caller is worse than none.
    if (remote.lacked_table) return WalkEnd::kNoUnwindTable;
    if (stepped <= 0 && remote.lacked_memory) return WalkEnd::kSnapshotTooShort;
    if (stepped == 0) return WalkEnd::kComplete;
    unw_word_t pc = 0;
    if (stepped < 0 || library->get_register(&cursor, UNW_REG_IP, &pc) < 0) break;
    was_signal |= target::kKnowsSignalFrameAfterStep && library->is_signal_frame(&cursor) > 0;
    if (addresses.size() == 1) NotePoppedFramePointer(*library, cursor, remote);
    addresses.push_back(was_signal ? pc : pc - 1);
  }
  return WalkEnd::kNoUnwindTable;
}

}  // namespace stallprof::collect::perf_data
