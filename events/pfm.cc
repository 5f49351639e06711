#include "events/pfm.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <dlfcn.h>
#include <perfmon/pfmlib_perf_event.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <utility>

#include "os/environment.h"

namespace stallprof::events {
namespace {

constexpr const char* kNotInstalled = "libpfm.so.4 is not installed";
// A newer library has more tables than the PFM_PMU_MAX of the header that this was built with.
constexpr int kMostTables = 4096;

std::optional<std::vector<std::string>> foreign_tables;

// Loaded on first use: relocating its tables takes milliseconds, and the default event needs none.
void* Library() {
  static void* const library = [] {
    void* loaded = dlopen("libpfm.so.4", RTLD_LAZY);
    if (loaded != nullptr) reinterpret_cast<int (*)()>(dlsym(loaded, "pfm_initialize"))();
    return loaded;
  }();
  return library;
}

#define STALLPROF_PFM(function) reinterpret_cast<decltype(&(function))>(dlsym(Library(), #function))

// The library reads the variable as it starts, so no child needs to inherit it.
void Restart(bool encode_inactive) {
  constexpr const char* kVariable = "LIBPFM_ENCODE_INACTIVE";
  if (Library() == nullptr) return;
  STALLPROF_PFM(pfm_terminate)();
  const std::optional<std::string> users = os::Variable(kVariable);
  setenv(kVariable, encode_inactive ? "1" : "0", 1);
  STALLPROF_PFM(pfm_initialize)();
  users ? setenv(kVariable, users->c_str(), 1) : unsetenv(kVariable);
}

std::vector<pfm_pmu_info_t> Pmus() {
  std::vector<pfm_pmu_info_t> pmus;
  if (Library() == nullptr) return pmus;
  const auto get_info = STALLPROF_PFM(pfm_get_pmu_info);
  for (int number = PFM_PMU_NONE; number < kMostTables; ++number) {
    pfm_pmu_info_t pmu{};
    pmu.size = sizeof pmu;
    if (get_info(static_cast<pfm_pmu_t>(number), &pmu) == PFM_SUCCESS) pmus.push_back(pmu);
  }
  return pmus;
}

bool IsInUse(const pfm_pmu_info_t& pmu) {
  if (!foreign_tables || pmu.type == PFM_PMU_TYPE_OS_GENERIC) return pmu.is_present != 0;
  return std::ranges::count(*foreign_tables, pmu.name) != 0;
}

std::vector<pfm_event_info_t> EventsIn(const pfm_pmu_info_t& pmu) {
  std::vector<pfm_event_info_t> events;
  for (int index = pmu.first_event; index != -1; index = STALLPROF_PFM(pfm_get_event_next)(index)) {
    pfm_event_info_t event{};
    event.size = sizeof event;
    if (STALLPROF_PFM(pfm_get_event_info)(index, PFM_OS_NONE, &event) == PFM_SUCCESS) {
      events.push_back(event);
    }
  }
  return events;
}

std::vector<pfm_event_attr_info_t> UnitMasksOf(const pfm_event_info_t& event) {
  std::vector<pfm_event_attr_info_t> masks;
  for (int i = 0; i < event.nattrs; ++i) {
    pfm_event_attr_info_t attribute{};
    attribute.size = sizeof attribute;
    if (STALLPROF_PFM(pfm_get_event_attr_info)(event.idx, i, PFM_OS_NONE, &attribute) ==
            PFM_SUCCESS &&
        attribute.type == PFM_ATTR_UMASK) {
      masks.push_back(attribute);
    }
  }
  return masks;
}

int EncodeExactly(const std::string& name, perf_event_attr& encoded) {
  encoded = {};
  pfm_perf_encode_arg_t argument{};
  argument.attr = &encoded;
  argument.size = sizeof argument;
  return STALLPROF_PFM(pfm_get_os_event_encoding)(name.c_str(), PFM_PLM3, PFM_OS_PERF_EVENT_EXT,
                                                  &argument);
}

// Without a prefix the library would take a foreign CPU's name from this CPU's table.
int EncodeInTablesInUse(const std::string& name, perf_event_attr& encoded) {
  if (!foreign_tables || absl::StrContains(name, "::")) return EncodeExactly(name, encoded);
  std::vector<std::string> tables = {"perf", "perf_raw"};
  tables.insert(tables.end(), foreign_tables->begin(), foreign_tables->end());
  for (const std::string& table : tables) {
    const int result = EncodeExactly((table + "::").append(name), encoded);
    if (result != PFM_ERR_NOTFOUND) return result;
  }
  return PFM_ERR_NOTFOUND;
}

std::string Text(const char* text) {
  return text == nullptr ? "" : std::string(absl::StripAsciiWhitespace(text));
}

}  // namespace

absl::Status EncodeWithPfm(const std::string& name, void* attributes, std::size_t bytes) {
  if (Library() == nullptr) return absl::UnavailableError(kNotInstalled);
  perf_event_attr encoded{};
  const int result = EncodeInTablesInUse(name, encoded);
  if (result == PFM_ERR_NOTFOUND) return absl::NotFoundError(STALLPROF_PFM(pfm_strerror)(result));
  if (result != PFM_SUCCESS) return absl::InvalidArgumentError(STALLPROF_PFM(pfm_strerror)(result));
  std::memcpy(attributes, &encoded, std::min(bytes, sizeof encoded));
  return absl::OkStatus();
}

std::vector<std::string> PfmEventNames() {
  std::vector<std::string> names;
  for (const pfm_pmu_info_t& pmu : Pmus()) {
    if (!IsInUse(pmu)) continue;
    for (const pfm_event_info_t& event : EventsIn(pmu)) {
      const bool is_generic = event.pmu == PFM_PMU_PERF_EVENT;
      names.push_back(is_generic ? absl::AsciiStrToLower(event.name) : event.name);
      if (is_generic) continue;
      for (const pfm_event_attr_info_t& mask : UnitMasksOf(event)) {
        names.push_back(std::string(event.name) + "." + mask.name);
      }
    }
  }
  return names;
}

absl::StatusOr<std::vector<PfmTable>> PfmTables() {
  if (Library() == nullptr) return absl::UnavailableError(kNotInstalled);
  std::vector<PfmTable> tables;
  for (const pfm_pmu_info_t& pmu : Pmus()) {
    if (pmu.type == PFM_PMU_TYPE_CORE) tables.push_back({pmu.name, Text(pmu.desc), IsInUse(pmu)});
  }
  return tables;
}

std::vector<NativeEvent> PfmEventsOf(const std::string& table) {
  std::vector<NativeEvent> natives;
  for (const pfm_pmu_info_t& pmu : Pmus()) {
    if (table != pmu.name) continue;
    for (const pfm_event_info_t& event : EventsIn(pmu)) {
      const std::vector<pfm_event_attr_info_t> masks = UnitMasksOf(event);
      perf_event_attr encoded{};
      if (masks.empty() || EncodeExactly(table + "::" + event.name, encoded) == PFM_SUCCESS) {
        natives.push_back({event.name, Text(event.desc)});
      }
      for (const pfm_event_attr_info_t& mask : masks) {
        natives.push_back({std::string(event.name) + "." + mask.name, Text(mask.desc)});
      }
    }
  }
  return natives;
}

ForeignPfmTables::ForeignPfmTables(std::vector<std::string> tables) {
  foreign_tables = std::move(tables);
  Restart(/*encode_inactive=*/true);
}

ForeignPfmTables::~ForeignPfmTables() {
  foreign_tables.reset();
  Restart(/*encode_inactive=*/false);
}

}  // namespace stallprof::events
