#include "sampler/modules.h"

#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "sampler/hot.h"
#include "sampler/loaded_elf.h"
#include "sampler/next.h"
#include "sampler/process.h"
#include "sampler/symbols.h"
#include "sampler/system.h"
#include "sampler/thread.h"

namespace stallprof::sampler {
namespace {

using recording::ModuleRecord;

// Past these limits further code has no names, and stacks end in it.
constexpr std::size_t kMaxModules = 2048;
constexpr std::size_t kPathBytes = std::size_t{512} * 1024;

constinit std::array<Module, kMaxModules> modules{};
constinit std::atomic<std::size_t> module_count = 0;
STALLPROF_HOT_DATA constinit std::atomic<bool> announcement_due = false;
std::array<char, kPathBytes> paths;
constinit std::atomic<std::size_t> path_bytes_used = 0;

// They are the first of `modules`, here by address.
struct PermanentModule {
  std::uint64_t code_start;
  const Module* module;
};
std::array<PermanentModule, kMaxModules> permanent;
STALLPROF_HOT_DATA std::size_t permanent_count = 0;
const Module* sampler_module = nullptr;
const Module* program_module = nullptr;
std::uint64_t page_bytes = 0;

std::array<recording::ThreadBlock, 32> thread_blocks;
std::size_t thread_block_count = 0;

std::size_t ModuleCount() { return std::min(module_count.load(), kMaxModules); }

std::uint64_t Hash(std::string_view text) {
  std::uint64_t hash = 0;
  for (const char letter : text) hash = (hash ^ static_cast<std::uint8_t>(letter)) * 0x100000001b3;
  return hash;
}

char* ReservePath(std::size_t bytes) {
  const std::size_t offset = path_bytes_used.fetch_add(bytes);
  return offset + bytes <= paths.size() ? &paths[offset] : nullptr;
}

// The loader's name is empty for the program, and relative for dlopen("./plugin.so"). Then the
// kernel's is used, which no later chdir can spoil.
std::string_view StorePath(std::string_view name, const LoadedElf& elf, ModuleRecord::Role role) {
  const bool is_usable = name.starts_with('/') || role == ModuleRecord::kVdso;
  char* path = ReservePath(name.size() + 1 + (is_usable ? 0 : PATH_MAX));
  if (path == nullptr) return {};
  char* end = path;
  if (!is_usable) {
    std::array<char, 64> link{};
    const auto first_end = reinterpret_cast<std::uint64_t>(elf.first_segment().end);
    char* at = AppendText(link.data(), "/proc/self/map_files/");
    at = AppendText(AppendNumber(at, elf.start() & -page_bytes, 16), "-");
    AppendNumber(at, (first_end + page_bytes - 1) & -page_bytes, 16);
    long length = Syscall(SYS_readlinkat, AT_FDCWD, link.data(), path, PATH_MAX - 1);
    if (length <= 0 && name.empty()) {
      length = Syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", path, PATH_MAX - 1);
    }
    if (length > 0) return {path, static_cast<std::size_t>(length)};
    if (Syscall(SYS_getcwd, path, PATH_MAX - 1) > 0) end = AppendText(path + strlen(path), "/");
  }
  return {path, static_cast<std::size_t>(AppendText(end, name.data()) - path)};
}

Layer LayerByName(std::string_view path, ModuleRecord::Role role) {
  if (role == ModuleRecord::kSampler) return Layer::kSampler;
  if (role == ModuleRecord::kLoader || role == ModuleRecord::kVdso) return Layer::kSystem;
  path.remove_prefix(path.rfind('/') + 1);
  // Packages that bring a copy of their own add a hash to its name: libgomp-a34b3233.so.1.
  const auto is_library = [path](std::string_view name) {
    return path.starts_with(name) && path.find_first_of(".-") == name.size();
  };
  for (const char* name : {"libgomp", "libomp", "libiomp5", "libnvomp"}) {
    if (is_library(name)) return Layer::kOpenMp;
  }
  for (const char* name :
       {"libc", "libpthread", "libjemalloc", "libtcmalloc", "libtcmalloc_minimal", "libmimalloc"}) {
    if (is_library(name)) return Layer::kSystem;
  }
  return Layer::kUser;
}

Module* Add(const LoadedElf& elf, std::string_view name, ModuleRecord::Role role) {
  if (elf.end() == 0 || module_count.load() >= kMaxModules) return nullptr;
  const std::size_t index = module_count.fetch_add(1);
  if (index >= kMaxModules) return nullptr;
  Module& module = modules[index];
  const auto id = static_cast<std::uint32_t>(index + 1);
  module.code = {id, role == ModuleRecord::kLoader, elf.bias(), elf.Tables()};
  module.record = {Now(), id, role, 0, elf.bias(), elf.start(), elf.end()};
  module.code_start = elf.code_start();
  module.code_end = elf.code_end();
  module.path = StorePath(name, elf, role);
  module.name_hash = Hash(name);
  module.layer = LayerByName(name, role);
  const unwind::ByteRange build_id = elf.BuildId();
  struct stat file {};
  if (build_id.begin != build_id.end) {
    module.build_id_address = reinterpret_cast<std::uint64_t>(build_id.begin);
    module.record.build_id_bytes = static_cast<std::uint16_t>(
        std::min<std::size_t>(build_id.end - build_id.begin, module.record.build_id.size()));
    std::memcpy(module.record.build_id.data(), build_id.begin, module.record.build_id_bytes);
  } else if (Syscall(SYS_newfstatat, AT_FDCWD, module.path.data(), &file, 0) == 0) {
    module.record.file_bytes = file.st_size;
    module.record.modified_ns = file.st_mtim.tv_sec * 1'000'000'000 + file.st_mtim.tv_nsec;
  }
  module.ready.store(true, std::memory_order_release);
  announcement_due.store(true);
  return &module;
}

struct Loaded {
  const link_map* map = nullptr;
  std::uint64_t header_address = 0;
};

// Before glibc 2.35 there is only the loader's list, which other threads may be changing.
Loaded SearchLoaderList(std::uint64_t pc) {
  Loaded nearest;
  link_map entry{};
  const link_map* map = next_functions.last_permanent_module->l_next;
  for (std::size_t steps = 0; map != nullptr && steps < kMaxModules; map = entry.l_next, ++steps) {
    if (!CopySafely(&entry, reinterpret_cast<std::uint64_t>(map), sizeof entry)) break;
    if (entry.l_addr <= pc && entry.l_addr > nearest.header_address) nearest = {map, entry.l_addr};
  }
  Elf64_Ehdr header{};
  if (nearest.map == nullptr || !CopySafely(&header, nearest.header_address, sizeof header)) {
    return {};
  }
  // Only once the module is known to hold running code may it be read directly.
  for (std::size_t i = 0; i < header.e_phnum && i < 64; ++i) {
    Elf64_Phdr segment{};
    if (CopySafely(&segment, nearest.header_address + header.e_phoff + i * sizeof segment,
                   sizeof segment) &&
        segment.p_type == PT_LOAD &&
        pc - (nearest.header_address + segment.p_vaddr) < segment.p_memsz) {
      return nearest;
    }
  }
  return {};
}

[[gnu::noinline]] Loaded AskLoader(std::uint64_t pc) {
  if (next_functions.find_object == nullptr) return SearchLoaderList(pc);
  // struct dl_find_object, which older headers lack.
  struct {
    std::uint64_t flags;
    std::uint64_t map_start;
    std::uint64_t map_end;
    const link_map* map;
    std::array<std::uint64_t, 8> rest;
  } found{};
  if (next_functions.find_object(reinterpret_cast<void*>(pc), &found) != 0) return {};
  return {found.map, found.map_start};
}

template <typename Matches>
const Module* FindTransient(std::uint64_t pc, Matches matches) {
  for (std::size_t i = ModuleCount(); i > permanent_count; --i) {
    const Module& module = modules[i - 1];
    if (module.ready.load(std::memory_order_acquire) && module.Holds(pc) && matches(module)) {
      return &module;
    }
  }
  return nullptr;
}

bool HasBuildId(const Module& module, const void* bytes) {
  return std::memcmp(module.record.build_id.data(), bytes, module.record.build_id_bytes) == 0;
}

[[gnu::noinline]] const Module* CheckTransient(std::uint64_t pc) {
  if (next_functions.find_object == nullptr) {
    // One system call, where searching the loader's list takes one for each library.
    const Module* same = FindTransient(pc, [](const Module& module) {
      decltype(ModuleRecord::build_id) now{};
      return module.build_id_address != 0 &&
             CopySafely(now.data(), module.build_id_address, module.record.build_id_bytes) &&
             HasBuildId(module, now.data());
    });
    if (same != nullptr) return same;
  }
  const Loaded loaded = AskLoader(pc);
  if (loaded.map == nullptr) return nullptr;
  const LoadedElf elf = LoadedElf::At(loaded.map->l_addr, loaded.header_address);
  if (pc < elf.code_start() || pc >= elf.code_end()) return nullptr;
  const unwind::ByteRange build_id = elf.BuildId();
  const Module* known = FindTransient(pc, [&](const Module& module) {
    if (module.record.bias != elf.bias() || module.record.end != elf.end() ||
        module.build_id_address != reinterpret_cast<std::uint64_t>(build_id.begin)) {
      return false;
    }
    return build_id.begin != nullptr ? HasBuildId(module, build_id.begin)
                                     : module.name_hash == Hash(loaded.map->l_name) &&
                                           module.code.tables.index.end == elf.Tables().index.end;
  });
  return known != nullptr ? known : Add(elf, loaded.map->l_name, ModuleRecord::kLibrary);
}

ModuleRecord::Role RoleOf(const link_map& map) {
  if (&map == _r_debug.r_map) return ModuleRecord::kProgram;
  const std::string_view path = map.l_name;
  const bool is_add_on = path.find(recording::kMpiAddOnPrefix) != path.npos;
  if (&map == OwnModule() || is_add_on) return ModuleRecord::kSampler;
  if (map.l_addr == _r_debug.r_ldbase) return ModuleRecord::kLoader;
  return path.starts_with("linux-vdso") ? ModuleRecord::kVdso : ModuleRecord::kLibrary;
}

LoadedElf PermanentElf(const link_map& map, ModuleRecord::Role role) {
  if (role == ModuleRecord::kProgram) {
    return {map.l_addr,
            {reinterpret_cast<const Elf64_Phdr*>(getauxval(AT_PHDR)), getauxval(AT_PHNUM)}};
  }
  // A library that was linked to a fixed address has its header elsewhere than at its bias.
  std::uint64_t header = role == ModuleRecord::kVdso ? getauxval(AT_SYSINFO_EHDR) : map.l_addr;
  if (next_functions.find_object != nullptr) {
    header = AskLoader(reinterpret_cast<std::uint64_t>(map.l_ld)).header_address & -page_bytes;
  }
  if (!IsReadable(header)) header = map.l_addr;
  return IsReadable(header) ? LoadedElf::At(map.l_addr, header) : LoadedElf(0, {});
}

[[gnu::always_inline]] inline std::size_t PermanentAfter(std::uint64_t pc) {
  return std::upper_bound(
             permanent.begin(), permanent.begin() + permanent_count, pc,
             [](std::uint64_t at, const PermanentModule& entry) { return at < entry.code_start; }) -
         permanent.begin();
}

std::uint64_t ThreadPointer() {
  return reinterpret_cast<std::uint64_t>(__builtin_thread_pointer());
}

// The variables of a module that is there from the start lie at one offset in every thread.
int NoteThreadBlock(dl_phdr_info* info, std::size_t /*bytes*/, void* /*argument*/) {
  for (std::size_t i = 0; i < info->dlpi_phnum && info->dlpi_tls_data != nullptr; ++i) {
    if (info->dlpi_phdr[i].p_type != PT_TLS) continue;
    for (std::size_t known = 0; known < permanent_count; ++known) {
      const ModuleRecord& record = modules[known].record;
      if (record.bias != info->dlpi_addr || thread_block_count == thread_blocks.size()) continue;
      const std::uint64_t start = reinterpret_cast<std::uint64_t>(info->dlpi_tls_data);
      thread_blocks[thread_block_count++] = {record.id,
                                             static_cast<std::int64_t>(start - ThreadPointer()),
                                             info->dlpi_phdr[i].p_memsz};
    }
  }
  return 0;
}

}  // namespace

void FindPermanentModules() {
  page_bytes = getauxval(AT_PAGESZ);
  for (const link_map* map = _r_debug.r_map; map != nullptr; map = map->l_next) {
    const ModuleRecord::Role role = RoleOf(*map);
    if (const Module* module = Add(PermanentElf(*map, role), map->l_name, role)) {
      const auto place = permanent.begin() + PermanentAfter(module->code_start);
      std::copy_backward(place, permanent.begin() + permanent_count,
                         permanent.begin() + permanent_count + 1);
      *place = {module->code_start, module};
      ++permanent_count;
      if (map == OwnModule()) sampler_module = module;
      if (role == ModuleRecord::kProgram) program_module = module;
    }
    if (map == next_functions.last_permanent_module) break;
  }
  decltype(&dl_iterate_phdr) iterate = nullptr;
  Bind(iterate, FindInLibc("dl_iterate_phdr"));
  if (iterate != nullptr) iterate(NoteThreadBlock, nullptr);
}

void RecordThreadStorage(RingAccess& ring) {
  ring.Write(recording::ThreadStorageRecord{ThreadPointer()},
             {reinterpret_cast<const char*>(thread_blocks.data()),
              thread_block_count * sizeof thread_blocks[0]});
}

bool IsSamplerCode(std::uint64_t pc) {
  return sampler_module != nullptr && sampler_module->Holds(pc);
}

Layer LayerOf(recording::Frame frame) {
  const std::uint32_t index = recording::FrameModule(frame) - 1;
  return index < kMaxModules ? modules[index].layer : Layer::kUser;
}

const Module* ProgramModule() { return program_module; }

[[gnu::noinline]] static void AnnounceNewModules(RingAccess& ring) {
  if (!announcement_due.exchange(false)) return;
  for (std::size_t i = 0; i < ModuleCount(); ++i) {
    Module& module = modules[i];
    if (!module.ready.load(std::memory_order_acquire) || module.announced_in == process.serial) {
      continue;
    }
    if (!ring.Write(module.record, module.path)) return ReannounceModules();
    module.announced_in = process.serial;
  }
}

STALLPROF_HOT_CODE void AnnounceModules(RingAccess& ring) {
  if (announcement_due.load(std::memory_order_relaxed)) AnnounceNewModules(ring);
}

STALLPROF_HOT_CODE void PrefetchModules(std::span<const recording::Frame> frames) {
  for (const recording::Frame frame : frames) {
    Prefetch(&modules[(recording::FrameModule(frame) - 1) % kMaxModules]);
  }
  Prefetch(permanent.data(), std::min<std::size_t>(permanent_count, 32) * sizeof permanent[0]);
}

void ReannounceModules() { announcement_due.store(true); }

STALLPROF_HOT_CODE const Module* ModuleFinder::Search(std::uint64_t pc) {
  const std::size_t after = PermanentAfter(pc);
  if (after > 0 && permanent[after - 1].module->Holds(pc)) return permanent[after - 1].module;
  for (const Module* module : checked_) {
    if (module != nullptr && module->Holds(pc)) return module;
  }
  const Module* module = CheckTransient(pc);
  if (module != nullptr) checked_[checked_count_++ % checked_.size()] = module;
  return module;
}

}  // namespace stallprof::sampler
