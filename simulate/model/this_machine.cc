#include "simulate/model/this_machine.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>

#if STALLPROF_HAS_HWLOC
#include <hwloc.h>
#endif

#include "os/files.h"

namespace stallprof::simulate {
namespace {

constexpr std::uint64_t kKiB = 1024;
constexpr std::uint64_t kMiB = kKiB * kKiB;

bool IsVirtualMachine() {
  return os::Field("/proc/cpuinfo", "flags").find(" hypervisor") != std::string::npos;
}

#if STALLPROF_HAS_HWLOC
#define STALLPROF_FIND(name) \
  const auto name = reinterpret_cast<decltype(&::name)>(dlsym(library, #name))

void ReadLevels(void* library, ReportedCaches& reported) {
  STALLPROF_FIND(hwloc_topology_init);
  STALLPROF_FIND(hwloc_topology_load);
  STALLPROF_FIND(hwloc_topology_destroy);
  STALLPROF_FIND(hwloc_get_type_depth);
  STALLPROF_FIND(hwloc_get_obj_by_depth);
  STALLPROF_FIND(hwloc_bitmap_weight);
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) return;
  const auto first = [&](hwloc_obj_type_t type) {
    return hwloc_get_obj_by_depth(topology, hwloc_get_type_depth(topology, type), 0);
  };
  const hwloc_obj* core = hwloc_topology_load(topology) == 0 ? first(HWLOC_OBJ_CORE) : nullptr;
  constexpr std::array kTypes = {HWLOC_OBJ_L1CACHE, HWLOC_OBJ_L2CACHE, HWLOC_OBJ_L3CACHE};
  for (std::size_t level = 0; core != nullptr && level < kTypes.size(); ++level) {
    const hwloc_obj* found = first(kTypes[level]);
    if (found == nullptr) continue;
    const auto& cache = found->attr->cache;
    reported.levels[level] = {
        cache.size, cache.associativity, cache.linesize,
        hwloc_bitmap_weight(found->cpuset) / std::max(hwloc_bitmap_weight(core->cpuset), 1)};
  }
  hwloc_topology_destroy(topology);
}

#undef STALLPROF_FIND
#endif

// No server has over 12 MiB of L3 for a core. Under QEMU's own CPU models, L2 and L3 are made up.
std::optional<std::string> WhyImplausible(const ReportedCaches& reported) {
  const auto& [l1, l2, l3] = reported.levels;
  if (!reported.is_virtual) return std::nullopt;
  if (l3.bytes == 16 * kMiB && (l2.bytes == 4 * kMiB || l1.ways == 2)) {
    return "these are the sizes that QEMU reports on any host";
  }
  if (l3.bytes > 12 * kMiB * static_cast<std::uint64_t>(std::max(l3.cores, 1))) {
    return fmt::format("an L3 of {} for {} core{} is the whole host's, which other guests use too",
                       BytesText(l3.bytes), l3.cores, l3.cores == 1 ? "" : "s");
  }
  if (l2.bytes <= l1.bytes || l1.bytes > 256 * kKiB) return "no real CPU has this L1 and L2";
  return std::nullopt;
}

}  // namespace

ReportedCaches AskHwloc() {
  ReportedCaches reported{.is_virtual = IsVirtualMachine()};
#if STALLPROF_HAS_HWLOC
  if (void* library = dlopen("libhwloc.so.15", RTLD_LAZY | RTLD_LOCAL)) {
    ReadLevels(library, reported);
  }
#endif
  return reported;
}

Machine MachineOf(const ReportedCaches& reported, std::vector<std::string>& notes) {
  ReportedCaches caches = reported;
  if (reported.levels[0].bytes == 0) {
    caches.levels = {{{32 * kKiB}, {kMiB}, {16 * kMiB, 0, 0, 2}}};
    notes.emplace_back(
        "This machine's caches are not known, so usual ones are assumed. Install hwloc 2, or give "
        "them with --machine.");
  } else if (const std::optional<std::string> why = WhyImplausible(reported)) {
    notes.push_back(fmt::format(
        "This virtual machine's cache sizes are implausible: {}. Give true ones with --machine.",
        *why));
  }
  Machine machine;
  for (std::size_t index = 0; index < kCacheLevels; ++index) {
    const ReportedCaches::Cache& cache = caches.levels[index];
    Level level = UsualLevel(index);
    if (std::has_single_bit(cache.line_bytes)) level.line_bytes = cache.line_bytes;
    if (cache.ways > 0) level.ways = cache.ways;
    level.bytes = cache.bytes - cache.bytes % (level.ways * level.line_bytes);
    level.is_shared = cache.cores > 1;
    machine.levels[index] = level;
    if (!CheckGeometry(machine, index).ok()) machine.levels[index].reset();
  }
  Level& tlb = machine.levels[kTlb].emplace(UsualLevel(kTlb));
  tlb.ways = 12;
  tlb.bytes = 1536 * tlb.line_bytes;
  notes.emplace_back(
      "The latencies and the TLB are assumed, and nothing is prefetched; --machine can change "
      "that.");
  return machine;
}

}  // namespace stallprof::simulate
