#include "events/precise.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>

#include "events/data_source.h"

namespace stallprof::events {
namespace {

using Unit = Rate::Unit;

constexpr std::uint64_t kLoadLatency = 0x01cd;
constexpr std::uint64_t kLoadsAux = 0x8203;
// In cycles. It leaves out most hits in L1, which would otherwise be nearly all of the samples.
constexpr std::uint64_t kLeastLatency = 30;

// Most of IBS's samples are of other operations, and cost no stack walk.
constexpr std::uint64_t kIbsHertz = 997;
// Operations. SPE takes multiples of 256, and interrupts only for a full page of records.
constexpr std::uint64_t kSpePeriod = std::uint64_t{256} * 4093;
constexpr std::uint64_t kNominalLoadsPerSecond = 1'000'000'000;

bool IsIntel(const Machine& machine) { return machine.Identify().id.starts_with("GenuineIntel"); }

absl::Status Unavailable(const std::string& cause) { return absl::UnavailableError(cause); }

// Where the kernel lists that event, a load-latency event works only in a group that it leads.
void AddAuxLeader(Source& source, std::string_view pmu, const Machine& machine) {
  const perf_event_attr& load = source.sampled();
  if (IsGenericHardware(load) || (load.config & 0xffff) != kLoadLatency ||
      !machine.PmuFile(pmu, "events/mem-loads-aux")) {
    return;
  }
  source.members.insert(source.members.begin(),
                        ForCounting({.type = load.type, .config = kLoadsAux}));
  source.trigger = 1;
}

absl::StatusOr<Event> Opened(std::vector<Source> sources, const char* facility,
                             const Machine& machine) {
  Event event{kMemoryEvent, "hardware"};
  std::string cause;
  for (Source& source : sources) {
    const int error = machine.try_open(source.members, false);
    if (error == 0) {
      event.sources.push_back(std::move(source));
    } else {
      cause = fmt::format("{} would not open: {}", facility,
                          ExplainOpenFailure(source.sampled(), error, machine).cause);
    }
  }
  if (event.sources.empty()) return Unavailable(cause);
  if (!cause.empty())
    event.note = fmt::format("Loads are sampled on one kind of core only: {}.", cause);
  const perf_event_attr& sampled = event.sources[0].sampled();
  event.period = sampled.freq != 0 ? 0 : sampled.sample_period;
  return event;
}

absl::StatusOr<Event> FromPebs(std::optional<Rate> rate, const Machine& machine) {
  std::vector<Source> sources;
  for (const std::string& pmu : machine.CorePmus()) {
    // The kernel lists this only where PEBS can do it, which in a virtual machine is rare.
    // Its code depends on the kind of core, which the PMU's name does not tell.
    const std::string listed = machine.PmuFile(pmu, "events/mem-loads").value_or("");
    unsigned code = 0;
    unsigned mask = 0;
    if (std::sscanf(listed.c_str(), "event=%x,umask=%x", &code, &mask) != 2) continue;
    perf_event_attr load = ForSampling({.type = *machine.PmuType(pmu), .config = mask << 8 | code});
    load.config1 = kLeastLatency;
    load.precise_ip = 2;  // Level 3 needs a counter that this event may not use.
    load.sample_type |= kAccessFields;
    absl::Status set =
        SetRate(kMemoryEvent, rate.value_or(Rate{Unit::kHertz, kDefaultHertz}), machine, load);
    if (!set.ok()) return set;
    AddAuxLeader(sources.emplace_back(Source{.members = {load}, .is_scaled = !machine.IsHybrid()}),
                 pmu, machine);
  }
  if (sources.empty()) return Unavailable("this machine's counters have no PEBS load latency");
  return Opened(std::move(sources), "PEBS", machine);
}

absl::StatusOr<Event> FromIbs(std::uint32_t type, std::optional<Rate> rate,
                              const Machine& machine) {
  constexpr std::uint64_t kCountOperations = 1
                                             << 19;  // By cycles, stalled loads would be favoured.
  constexpr std::uint64_t kLeastPeriod = 0x90;
  perf_event_attr operation = ForSampling({.type = type, .config = kCountOperations});
  operation.sample_type |= kAccessFields;
  if (rate && rate->unit == Unit::kEvents)
    rate->value = std::max(rate->value & ~15UL, kLeastPeriod);
  absl::Status set =
      SetRate(kMemoryEvent, rate.value_or(Rate{Unit::kHertz, kIbsHertz}), machine, operation);
  if (!set.ok()) return set;
  // The hardware cannot leave the kernel out. Newer kernels drop those samples when asked to.
  const bool has_filter = machine.PmuFile("ibs_op", "format/swfilt").has_value();
  operation.config2 = operation.exclude_kernel = operation.exclude_hv = has_filter ? 1 : 0;
  if (!has_filter && machine.paranoid_level > 1 && machine.TryOpen(operation) == EACCES) {
    return Unavailable(
        "this kernel cannot keep IBS to user mode, so it needs kernel.perf_event_paranoid=1 and "
        "Linux 6.2, or a kernel with IBS's swfilt");
  }
  return Opened({{{operation}, 0, Source::Format::kAnyOperation, /*is_polled=*/!has_filter}}, "IBS",
                machine);
}

absl::StatusOr<Event> FromSpe(std::uint32_t type, std::optional<Rate> rate,
                              const Machine& machine) {
  constexpr std::uint64_t kTimestamps = 1;
  constexpr std::uint64_t kJitter = 1 << 16;
  constexpr std::uint64_t kOnlyLoads = std::uint64_t{1} << 33;
  constexpr std::uint64_t kOnlyRetired = 2;
  constexpr std::array kNeoverse = {"arm-41-D0C", "arm-41-D40", "arm-41-D49", "arm-41-D4F"};
  const std::uint64_t asked = !rate                        ? kSpePeriod
                              : rate->unit == Unit::kHertz ? kNominalLoadsPerSecond / rate->value
                                                           : rate->value;
  const std::uint64_t least = std::strtoull(
      machine.PmuFile("arm_spe_0", "caps/min_interval").value_or("").c_str(), nullptr, 10);
  perf_event_attr loads = ForCounting({.type = type, .config = kTimestamps | kJitter | kOnlyLoads});
  loads.config1 = kOnlyRetired;
  loads.sample_period = std::max({asked, least, std::uint64_t{256}}) & ~255UL;
  loads.aux_watermark = 4096;  // The kernel announces records when it has this many bytes.
  const bool is_neoverse = std::ranges::count(kNeoverse, machine.Identify().id) != 0;
  // It also wakes its reader when the thread goes to sleep.
  absl::StatusOr<Event> event =
      Opened({{{loads},
               0,
               is_neoverse ? Source::Format::kNeoverseSpe : Source::Format::kSpe,
               /*is_polled=*/true}},
             "SPE", machine);
  if (event.ok() && rate && (rate->unit == Unit::kHertz || event->period > asked)) {
    event->note =
        fmt::format("SPE samples one operation in {}, the nearest that it can do.", event->period);
  }
  return event;
}

}  // namespace

absl::StatusOr<Event> ResolveLoads(std::optional<Rate> rate, const Machine& machine) {
  if (rate && rate->unit == Unit::kNanoseconds) {
    rate = {Unit::kHertz, std::max<std::uint64_t>(1'000'000'000 / rate->value, 1)};
  }
  if (const auto type = machine.PmuType("ibs_op")) return FromIbs(*type, rate, machine);
  if (const auto type = machine.PmuType("arm_spe_0")) return FromSpe(*type, rate, machine);
  if (IsIntel(machine) && !machine.CorePmus().empty()) return FromPebs(rate, machine);
  return Unavailable("this machine exposes no PEBS, IBS or SPE");
}

std::vector<Source> MostPrecise(perf_event_attr event, const Machine& machine) {
  constexpr std::uint64_t kStoresByLibpfm = 0x03cd;
  constexpr std::uint64_t kStores = 0x02cd;  // As the kernel and Intel have it.
  if (event.type == PERF_TYPE_RAW && event.config == kStoresByLibpfm && IsIntel(machine)) {
    event.config = kStores;
  }
  const auto sources_at = [&](unsigned level) {
    perf_event_attr precise = event;
    precise.precise_ip = level & 3U;
    if (level != 0) precise.sample_type |= kAccessFields;
    std::vector<Source> sources = ForEachKindOfCore({{precise}}, machine);
    if (level != 0) AddAuxLeader(sources[0], machine.IsHybrid() ? "cpu_core" : "cpu", machine);
    return sources;
  };
  if (event.precise_ip != 0) return sources_at(event.precise_ip);
  // Before Ice Lake any event opens as precise, and one that PEBS lacks then gives no samples.
  const std::uint64_t code = event.config & 0xff;
  const bool has_addresses =
      !IsGenericHardware(event) && (code == 0xcd || (code >= 0xd0 && code <= 0xd4));
  if (!has_addresses && IsIntel(machine)) return sources_at(0);
  for (const unsigned level : {2U, 1U}) {
    std::vector<Source> sources = sources_at(level);
    if (std::ranges::all_of(sources, [&machine](const Source& source) {
          return machine.try_open(source.members, false) == 0;
        })) {
      return sources;
    }
  }
  return sources_at(0);
}

std::uint64_t ImpliedDataSource(const perf_event_attr& event, const Machine& machine) {
  if (IsGenericHardware(event) || event.precise_ip == 0 || !IsIntel(machine)) return 0;
  switch (event.config) {
    case 0x01d1:
      return LoadFrom(Level::kL1, std::nullopt);
    case 0x02d1:
      return LoadFrom(Level::kL2, std::nullopt);
    case 0x04d1:
      return LoadFrom(Level::kL3, std::nullopt);
    case 0x20d1:
      return LoadFrom(Level::kBeyondL3, std::nullopt);
    case 0x40d1:
      return LoadFrom(Level::kFillBuffer, std::nullopt);
    case 0x11d0:
      return LoadFrom(Level::kUnknown, true);
    default:
      return 0;
  }
}

}  // namespace stallprof::events
