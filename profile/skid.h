// Joins a sample's exact instruction to a stack that was walked a little later.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <string_view>
#include <vector>

#include "profile/module_table.h"

namespace stallprof::profile {

// Whether `code`, which starts at `start`, seems to hold a direct call or jump to `target`. It
// matches bytes and decodes nothing, so it can be wrong, though hardly ever.
bool HasCallTo(std::string_view architecture, std::span<const std::uint8_t> code,
               std::uint64_t start, std::uint64_t target);

class SkidMender {
 public:
  SkidMender(ModuleTable& modules, std::string architecture)
      : modules_(modules), architecture_(std::move(architecture)) {}

  // `frames` end in where the signal found the thread, and then the sample's own instruction. In
  // between the thread may have stayed in that function, called others or returned: this drops the
  // frames that were not above the instruction.
  void Mend(std::vector<CodeAddress>& frames);

 private:
  std::optional<binary::AddressRange> FunctionAround(CodeAddress at);
  bool Calls(CodeAddress caller, std::uint64_t target);

  ModuleTable& modules_;
  std::string architecture_;
  absl::flat_hash_map<std::pair<CodeAddress, std::uint64_t>, bool> calls_;
};

}  // namespace stallprof::profile
