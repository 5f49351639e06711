#include "events/cpu_models.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cerrno>
#include <map>

#include "events/source.h"

namespace stallprof::events {
namespace {

using Loads = CpuModel::Loads;
using Vendor = CpuModel::Vendor;

constexpr std::uint32_t kAtomType = kFirstMadeUpType;
constexpr std::uint32_t kIbsType = kFirstMadeUpType + 1;
constexpr std::uint32_t kSpeType = kFirstMadeUpType + 2;

std::string LettersAndDigits(std::string_view name) {
  std::string kept;
  for (const char letter : name) {
    if (absl::ascii_isalnum(letter)) kept += absl::ascii_tolower(letter);
  }
  return kept;
}

std::map<std::string, std::string> SysfsOf(const CpuModel& model) {
  std::map<std::string, std::string> files;
  const auto add = [&files](const std::string& pmu, const char* file, const auto& content) {
    files[fmt::format("bus/event_source/devices/{}/{}", pmu, file)] = fmt::to_string(content);
  };
  files["devices/system/cpu/smt/active"] = model.threads_per_core > 1 ? "1" : "0";
  const std::string core = model.atom_counters > 0 ? "cpu_core" : "cpu";
  if (model.vendor == Vendor::kArm) {
    files["devices/system/cpu/cpu0/regs/identification/midr_el1"] =
        fmt::format("{:#018x}", model.family << 24 | 0xfU << 16 | model.model << 4);
  } else {
    files["devices/system/cpu/modalias"] = fmt::format(
        "cpu:type:x86,ven{:04X}fam{:04X}mod{:04X}:feature:", model.vendor == Vendor::kAmd ? 2 : 0,
        model.family, model.model);
    add(core, "type", std::uint32_t{PERF_TYPE_RAW});
  }
  constexpr const char* kAtomLoads = "event=0xd0,umask=0x5,ldlat=3";
  if (model.atom_counters > 0) {
    add("cpu_atom", "type", kAtomType);
    add("cpu_atom", "events/mem-loads", kAtomLoads);
  }
  switch (model.loads) {
    case Loads::kPebsWithAux:
      add(core, "events/mem-loads-aux", "event=0x03,umask=0x82");
      [[fallthrough]];
    case Loads::kPebs:
      add(core, "events/mem-loads",
          model.has_only_atoms ? kAtomLoads : "event=0xcd,umask=0x1,ldlat=3");
      add(core, "caps/max_precise", 3);
      break;
    case Loads::kIbs:
      add("ibs_op", "type", kIbsType);
      add("ibs_op", "format/cnt_ctl", "config:19");
      add("ibs_op", "format/swfilt", "config2:0");
      break;
    case Loads::kSpe:
      add("arm_spe_0", "type", kSpeType);
      add("arm_spe_0", "caps/min_interval", 1024);
      break;
    case Loads::kNone:
      break;
  }
  return files;
}

bool UsesCoreCounter(const perf_event_attr& event) {
  return event.type != PERF_TYPE_SOFTWARE && event.type != kIbsType && event.type != kSpeType;
}

bool IsGeneric(const perf_event_attr& event, perf_hw_id which) {
  return event.type == PERF_TYPE_HARDWARE && (event.config & 0xffffffff) == which;
}

// Intel's kernel driver gives the fixed counters and the top-down fractions the event number 0.
bool IsIntelPseudoEvent(const CpuModel& model, const perf_event_attr& event) {
  return model.vendor == Vendor::kIntel && event.type == PERF_TYPE_RAW && event.config % 256 == 0;
}

int OpenError(const CpuModel& model, const perf_event_attr& event, const perf_event_attr& leader) {
  constexpr std::uint64_t kSlots = 0x0400;
  constexpr std::uint64_t kFirstFraction = 0x8000;
  if (!UsesCoreCounter(event)) return 0;
  if (model.vendor == Vendor::kAmd && event.precise_ip != 0) return EOPNOTSUPP;
  // Before Ice Lake, which doubled the counters, PEBS takes no counter mask, inversion or edge.
  const bool has_flags = event.type == PERF_TYPE_RAW && event.config > 0xffff;
  if (model.vendor == Vendor::kIntel && model.counters == 4 && event.precise_ip != 0 && has_flags) {
    return EINVAL;
  }
  if (!IsIntelPseudoEvent(model, event) || event.config < kFirstFraction) return 0;
  const bool samples = event.sample_period != 0 || leader.sample_period != 0;
  return leader.config != kSlots || samples ? EINVAL : 0;
}

int GeneralCountersFor(const CpuModel& model, std::span<const perf_event_attr> group,
                       bool with_watchdog) {
  constexpr std::uint64_t kEventNumber = 0xf'0000'00ff;
  constexpr std::uint64_t kAmdFlops = 0x03;  // It can count more in a cycle than one counter takes.
  int general = 0;
  int cycles = with_watchdog ? 1 : 0;
  int instructions = 0;
  for (const perf_event_attr& event : group) {
    if (!UsesCoreCounter(event) || IsIntelPseudoEvent(model, event)) continue;
    if (IsGeneric(event, PERF_COUNT_HW_CPU_CYCLES)) {
      ++cycles;
    } else if (IsGeneric(event, PERF_COUNT_HW_INSTRUCTIONS)) {
      ++instructions;
    } else if (model.vendor == Vendor::kAmd && event.type == PERF_TYPE_RAW) {
      general += (event.config & kEventNumber) == kAmdFlops ? 2 : 1;
    } else if (model.vendor != Vendor::kIntel || !IsGeneric(event, PERF_COUNT_HW_REF_CPU_CYCLES)) {
      ++general;
    }
  }
  const int fixed_for_cycles = model.vendor == Vendor::kAmd ? 0 : 1;
  const int fixed_for_instructions = model.vendor == Vendor::kIntel ? 1 : 0;
  return general + std::max(cycles - fixed_for_cycles, 0) +
         std::max(instructions - fixed_for_instructions, 0);
}

int Open(const CpuModel& model, std::span<const perf_event_attr> group, bool must_run) {
  int counters = model.counters;
  for (const perf_event_attr& event : group) {
    if (const int error = OpenError(model, event, group[0])) return error;
    if (event.type == kAtomType || (IsGenericHardware(event) && event.config >> 32 == kAtomType)) {
      counters = model.atom_counters;
    }
  }
  if (GeneralCountersFor(model, group, false) > counters) return EINVAL;
  const bool has_watchdog = model.vendor != Vendor::kArm;
  return must_run && GeneralCountersFor(model, group, has_watchdog) > counters ? kNeverRan : 0;
}

}  // namespace

const std::vector<CpuModel>& CpuModels() {
  using enum CpuModel::Vendor;
  using enum CpuModel::Loads;
  // clang-format off
  static const std::vector<CpuModel> models = {
      {"haswell", {"hsx", "haswell-ep"}, {"hsw_ep", "hsw"}, kIntel, 6, 0x3f, 4, kPebs, 2},
      {"broadwell", {"bdx", "broadwell-ep"}, {"bdw_ep", "bdw"}, kIntel, 6, 0x4f, 4, kPebs, 2},
      {"skylake-sp", {"skylake", "skylake-x", "cascade-lake"}, {"skx", "clx", "skl"},
       kIntel, 6, 0x55, 4, kPebs, 2},
      {"icelake-sp", {"icelake", "icelake-x"}, {"icx", "icl"}, kIntel, 6, 0x6a, 8, kPebs, 2},
      {"sapphire-rapids", {}, {"spr"}, kIntel, 6, 0x8f, 8, kPebsWithAux, 2},
      {"emerald-rapids", {}, {"emr", "spr"}, kIntel, 6, 0xcf, 8, kPebsWithAux, 2},
      {"granite-rapids", {}, {"gnr"}, kIntel, 6, 0xad, 8, kPebs, 2},
      {"alder-lake", {"adl", "adl_grt"}, {"adl_glc"}, kIntel, 6, 0x97, 8, kPebsWithAux, 2, 6},
      {"raptor-lake", {"rpl"}, {"adl_glc"}, kIntel, 6, 0xb7, 8, kPebsWithAux, 2, 6},
      {"meteor-lake", {"mtl"}, {}, kIntel, 6, 0xaa, 8, kPebs, 2, 8},
      {"sierra-forest", {"srf"}, {}, kIntel, 6, 0xaf, 8, kPebs, 1, 0, 0, /*has_only_atoms=*/true},
      {"zen2", {"rome", "znver2"}, {"amd64_fam17h_zen2"}, kAmd, 0x17, 0x31, 6, kIbs, 2},
      {"zen3", {"milan", "znver3"}, {"amd64_fam19h_zen3"}, kAmd, 0x19, 0x01, 6, kIbs, 2},
      {"zen4", {"genoa", "znver4"}, {"amd64_fam19h_zen4"}, kAmd, 0x19, 0x11, 6, kIbs, 2},
      {"zen5", {"turin", "znver5"}, {"amd64_fam1ah_zen5"}, kAmd, 0x1a, 0x02, 6, kIbs, 2},
      {"neoverse-n1", {"n1", "graviton2"}, {"arm_n1"}, kArm, 0x41, 0xd0c, 6, kSpe},
      {"neoverse-n2", {"n2"}, {"arm_n2"}, kArm, 0x41, 0xd49, 6, kSpe, 1, 0, 128},
      {"neoverse-v1", {"v1", "graviton3"}, {"arm_v1"}, kArm, 0x41, 0xd40, 6, kSpe, 1, 0, 256},
      {"neoverse-v2", {"v2", "graviton4", "grace"}, {"arm_v2"},
       kArm, 0x41, 0xd4f, 6, kSpe, 1, 0, 128},
      {"a64fx", {}, {"arm_a64fx"}, kArm, 0x46, 0x001, 8, kNone, 1, 0, 512},
  };
  // clang-format on
  return models;
}

absl::StatusOr<CpuModel> FindCpuModel(std::string_view name) {
  const std::string wanted = LettersAndDigits(name);
  const auto is_wanted = [&wanted](const std::string& known) {
    return std::ranges::any_of(std::array{"", "intel", "amd", "arm"}, [&](const char* vendor) {
      return vendor + LettersAndDigits(known) == wanted;
    });
  };
  std::vector<std::string> names;
  for (const CpuModel& model : CpuModels()) {
    if (is_wanted(model.name) || std::ranges::any_of(model.aliases, is_wanted) ||
        std::ranges::any_of(model.pfm_tables, is_wanted)) {
      return model;
    }
    names.push_back(model.name);
  }
  return absl::NotFoundError(fmt::format("no CPU model is called '{}'.\nThe models are: {}.", name,
                                         fmt::join(names, ", ")));
}

Machine MachineOf(const CpuModel& model) {
  return {
      .tick_ns = 4'000'000,
      .timers_are_deferred = true,
      .paranoid_level = 2,
      .max_sample_rate = 100'000,
      .try_open = [model](std::span<const perf_event_attr> group,
                          bool must_run) { return Open(model, group, must_run); },
      .read_sysfs =
          [files = SysfsOf(model)](const std::string& path) {
            return files.contains(path) ? std::optional(files.at(path)) : std::nullopt;
          },
      .sve_bits = model.sve_bits,
  };
}

}  // namespace stallprof::events
