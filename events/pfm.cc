#include "events/pfm.h"

#include <absl/strings/ascii.h>
#include <dlfcn.h>
#include <perfmon/pfmlib_perf_event.h>

#include <algorithm>
#include <cstring>

namespace stallprof::events {
namespace {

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

void AddNames(const pfm_event_info_t& event, std::vector<std::string>& names) {
  const bool is_generic = event.pmu == PFM_PMU_PERF_EVENT;
  const std::string name = is_generic ? absl::AsciiStrToLower(event.name) : event.name;
  names.push_back(name);
  for (int i = 0; i < event.nattrs && !is_generic; ++i) {
    pfm_event_attr_info_t attribute{};
    attribute.size = sizeof attribute;
    if (STALLPROF_PFM(pfm_get_event_attr_info)(event.idx, i, PFM_OS_NONE, &attribute) ==
            PFM_SUCCESS &&
        attribute.type == PFM_ATTR_UMASK) {
      names.push_back(name + "." + attribute.name);
    }
  }
}

}  // namespace

absl::Status EncodeWithPfm(const std::string& name, void* attributes, std::size_t bytes) {
  if (Library() == nullptr) return absl::UnavailableError("libpfm.so.4 is not installed");
  perf_event_attr encoded{};
  pfm_perf_encode_arg_t argument{};
  argument.attr = &encoded;
  argument.size = sizeof argument;
  const int result = STALLPROF_PFM(pfm_get_os_event_encoding)(name.c_str(), PFM_PLM3,
                                                              PFM_OS_PERF_EVENT_EXT, &argument);
  if (result == PFM_ERR_NOTFOUND) return absl::NotFoundError(STALLPROF_PFM(pfm_strerror)(result));
  if (result != PFM_SUCCESS) return absl::InvalidArgumentError(STALLPROF_PFM(pfm_strerror)(result));
  std::memcpy(attributes, &encoded, std::min(bytes, sizeof encoded));
  return absl::OkStatus();
}

std::vector<std::string> PfmEventNames() {
  if (Library() == nullptr) return {};
  std::vector<std::string> names;
  for (int number = PFM_PMU_NONE; number < PFM_PMU_MAX; ++number) {
    pfm_pmu_info_t pmu{};
    pmu.size = sizeof pmu;
    if (STALLPROF_PFM(pfm_get_pmu_info)(static_cast<pfm_pmu_t>(number), &pmu) != PFM_SUCCESS ||
        pmu.is_present == 0) {
      continue;
    }
    for (int index = pmu.first_event; index != -1;
         index = STALLPROF_PFM(pfm_get_event_next)(index)) {
      pfm_event_info_t event{};
      event.size = sizeof event;
      if (STALLPROF_PFM(pfm_get_event_info)(index, PFM_OS_NONE, &event) == PFM_SUCCESS)
        AddNames(event, names);
    }
  }
  return names;
}

}  // namespace stallprof::events
