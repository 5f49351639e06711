#include "events/papi_components.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>

namespace stallprof::events {

PapiValue KindOfPapiValue(const std::string& component, const std::string& event) {
  const auto is_any_of = [&component](std::initializer_list<const char*> names) {
    return std::ranges::count(names, component) > 0;
  };
  if (is_any_of({"appio", "cuda", "intel_gpu", "rocm", "rocp_sdk", "sde"})) {
    return PapiValue::kProgramsOwn;
  }
  if (is_any_of({"amd_smi", "coretemp", "lmsensors", "nvml", "powercap_ppc", "rocm_smi",
                 "sensors_ppc"})) {
    return PapiValue::kReading;
  }
  if (!is_any_of({"powercap", "rapl"})) return PapiValue::kCount;
  const std::string name = absl::AsciiStrToUpper(event);
  const bool is_energy = absl::StrContains(name, "ENERGY") && !absl::StrContains(name, "RANGE");
  return is_energy ? PapiValue::kWrappingEnergy : PapiValue::kReading;
}

}  // namespace stallprof::events
