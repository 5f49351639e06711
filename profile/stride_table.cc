#include "profile/stride_table.h"

#include <bit>

namespace stallprof::profile {

using binary::LoopAccess;
using binary::LoopBody;

StrideTable::Seen& StrideTable::SeenWith(const LoopBody& body, Values& values) {
  constexpr std::size_t kMostStrides = 64;
  std::map<Values, Seen>& known = seen_[&body];
  if (known.size() >= kMostStrides && !known.contains(values)) values.clear();
  return known[values];
}

std::int64_t StrideTable::Observe(const LoopBody& body, std::size_t instruction,
                                  const binary::MachineState& state) {
  const LoopAccess* own = body.AccessAt(instruction);
  if (body.stride_registers() != 0) {
    Values values;
    for (binary::RegisterSet left = body.stride_registers(); left != 0; left &= left - 1) {
      values.push_back(state.registers[std::countr_zero(left)]);
    }
    Seen& seen = SeenWith(body, values);
    if (seen.samples++ == 0) {
      seen.accesses = values.empty() ? body.accesses : body.AccessesIn(state);
    }
    if (own != nullptr) own = &seen.accesses[own - body.accesses.data()];
  }
  return own == nullptr ? 0 : own->stride.value_or(0);
}

void StrideTable::Add(const StrideTable& other) {
  for (const auto& [body, all] : other.seen_) {
    for (const auto& [key, part] : all) {
      Values values = key;
      Seen& seen = SeenWith(*body, values);
      if (seen.samples == 0) seen.accesses = values.empty() ? body->accesses : part.accesses;
      seen.samples += part.samples;
    }
  }
}

LoopAccess StrideTable::UsualAccess(const LoopBody& body, std::size_t index) {
  std::int64_t samples = 0;
  for (const auto& [values, seen] : seen_[&body]) samples += seen.samples;
  std::map<std::optional<std::int64_t>, std::int64_t> votes;
  for (const auto& [values, seen] : seen_[&body]) {
    const LoopAccess& access = seen.accesses[index];
    if (2 * (votes[access.stride] += seen.samples) > samples) return access;
  }
  return body.accesses[index];
}

}  // namespace stallprof::profile
