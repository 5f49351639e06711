// The entry point for libFuzzer. STALLPROF_FUZZ names the target.
#include <cstdlib>
#include <iostream>

#include "tests/fuzz/targets.h"

namespace {

const stallprof::fuzz::Target& ChosenTarget() {
  const char* name = std::getenv("STALLPROF_FUZZ");
  for (const stallprof::fuzz::Target& target : stallprof::fuzz::kTargets) {
    if (name != nullptr && target.name == name) return target;
  }
  std::cerr << "STALLPROF_FUZZ must name a target of tests/fuzz/targets.h.\n";
  std::_Exit(2);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const stallprof::fuzz::Target& target = ChosenTarget();
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  stallprof::fuzz::is_hasty = std::hash<std::string_view>()(input) % 8 != 0;
  const absl::Status found = target.run(input);
  if (found.ok()) return 0;
  std::cerr << "SUMMARY: " << found.message() << '\n';
  std::abort();
}
