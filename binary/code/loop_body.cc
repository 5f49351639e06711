#include "binary/code/loop_body.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <cstdlib>
#include <map>

namespace stallprof::binary {
namespace {

constexpr std::int64_t kMostCopies = 128;
constexpr std::int64_t kLongestDenseStep = 4096;
constexpr std::int64_t kLargestStride = std::int64_t{1} << 40;

// The accesses of one loop, by address.
class Neighbours {
 public:
  void Add(const LinearSum& address, int bytes) {
    addresses_.insert(address);
    spans_[{0, address.terms}].emplace_back(address.constant, bytes);
  }

  // Whether the accesses near `address` use every byte that a turn passes.
  bool Cover(const LinearSum& address, std::int64_t step) const {
    if (step > kLongestDenseStep) return false;
    std::bitset<kLongestDenseStep> used;
    for (const auto& [offset, bytes] : spans_.at({0, address.terms})) {
      const auto distance = static_cast<std::int64_t>(offset - std::uint64_t(address.constant));
      if (distance <= -2 * step || distance >= 2 * step) continue;
      for (int i = 0; i < bytes; ++i) used.set((distance + 2 * step + i) % step);
    }
    return static_cast<std::int64_t>(used.count()) == step;
  }

  // Into how many even parts the accesses around `address` divide a step: how often the loop was
  // unrolled.
  std::int64_t Copies(const LinearSum& address, std::int64_t step) const {
    const auto most = std::min(kMostCopies, std::ssize(spans_.at({0, address.terms})));
    for (std::int64_t copies = most; copies > 1; --copies) {
      if (step % copies != 0) continue;
      std::int64_t found = 1;
      for (const std::int64_t direction : {-1, 1}) {
        for (std::int64_t i = 1;
             found < copies && addresses_.contains(address.Plus({step / copies}, i * direction));
             ++i)
          ++found;
      }
      if (found == copies) return copies;
    }
    return 1;
  }

 private:
  absl::flat_hash_set<LinearSum> addresses_;
  absl::flat_hash_map<LinearSum, std::vector<std::pair<std::int64_t, int>>> spans_;
};

// The copies of an unrolled SVE access may each have a base of their own, and the lanes of a gather
// are copies too.
std::int64_t ScalableCopies(const Instruction& access, std::int64_t step, int vector_scale) {
  constexpr std::int64_t kMostUnrolled = 8;
  const bool is_gather = access.memory->has_vector_index();
  const int unit = is_gather ? access.element_bytes : access.memory->bytes;
  const std::int64_t copies = std::abs((is_gather ? access.vector_bits / 8 : step) / unit);
  const bool is_even =
      copies != 0 && copies <= kMostUnrolled && step % (is_gather ? copies : unit) == 0;
  return !is_even ? 1 : is_gather ? copies * vector_scale : copies;
}

int BytesOf(const Instruction& access) {
  if (!access.memory) return 0;
  return access.memory->has_vector_index() ? access.vector_bits / 8 : access.memory->bytes;
}

// With the values of `known` registers put in.
LinearSum Substituted(const LinearSum& sum, RegisterSet known, const MachineState& state) {
  LinearSum result{sum.constant};
  for (const auto& [unknown, factor] : sum.terms) {
    LinearSum value = LinearSum::Of(unknown);
    if (unknown < kGeneralRegisters && (known & SetOf(static_cast<int>(unknown))) != 0) {
      // The upper half is empty if it is a negative number of 32 bits.
      const auto held = static_cast<std::int64_t>(state.registers[unknown]);
      value = {held >> 31 == 1 ? static_cast<std::int32_t>(held) : held};
    }
    result = result.Plus(value, factor);
  }
  return result;
}

}  // namespace

std::string_view NameOf(Pattern pattern) {
  constexpr std::array<std::string_view, 6> kNames = {"fixed",    "unit-stride",     "strided",
                                                      "indirect", "pointer-chasing", "computed"};
  return kNames[static_cast<std::size_t>(pattern)];
}

LoopBody::LoopBody(const FunctionCode& code, const ControlFlow& flow, std::size_t loop,
                   bool with_accesses)
    : code_(&code) {
  const std::vector<std::size_t>& blocks = flow.loops()[loop].blocks;
  const std::vector<bool> every_turn =
      with_accesses ? flow.RunsEveryTurn(loop) : std::vector<bool>();
  std::map<int, std::tuple<int, int, int>> work_by_width = {{0, {}}};
  absl::flat_hash_set<std::size_t> unconditional;
  std::size_t length = 0;
  for (std::size_t place = 0; place < blocks.size(); ++place) {
    const ControlFlow::Block& block = flow.blocks()[blocks[place]];
    length += block.last + 1 - block.first;
    for (std::size_t at = block.first; at <= block.last && block.loop == loop; ++at) {
      const Instruction& instruction = code[at];
      const int moves =
          instruction.prefetches ? 0 : int{instruction.loads} + int{instruction.stores};
      instructions += instruction.operation != Operation::kNothing ? 1 : 0;
      stores += instruction.stores ? 1 : 0;
      loads += instruction.loads && moves != 0 ? 1 : 0;
      const int bytes = moves * BytesOf(instruction);
      moved_bytes += bytes;
      calls += instruction.flow == Instruction::Flow::kCall ? 1 : 0;
      flops += instruction.flops;
      auto& [own_flops, own_bytes, own_width] = work_by_width[instruction.vector_bits];
      own_flops += instruction.flops;
      own_bytes += bytes;
      own_width = instruction.vector_bits;
      is_scalable |= instruction.is_scalable;
      if (with_accesses && every_turn[place]) unconditional.insert(at);
    }
  }
  vector_bits = std::ranges::max_element(work_by_width, {}, [](const auto& entry) {
                  return entry.second;
                })->first;
  if (with_accesses && length <= kMostInstructions) FindAccesses({code, flow, loop}, unconditional);
}

void LoopBody::FindAccesses(LoopValues values,
                            const absl::flat_hash_set<std::size_t>& unconditional) {
  fixed_registers_ = values.FixedRegisters();
  for (const auto& [at, address] : values.addresses()) {
    Pattern pattern = Pattern::kStrided;
    if (const std::optional<LinearSum> step = values.StepOf(address)) {
      walks_.push_back({accesses.size(), address, *step});
      for (const auto& [unknown, factor] : step->terms) {
        if (unknown < kGeneralRegisters) stride_registers_ |= SetOf(static_cast<int>(unknown));
      }
    } else {
      constexpr std::array kByOrigin = {Pattern::kComputed, Pattern::kIndirect,
                                        Pattern::kPointerChasing};
      pattern = kByOrigin[static_cast<std::size_t>(values.OriginOf(address))];
    }
    accesses.push_back(
        {at, pattern, std::nullopt, unconditional.contains(at), (*code_)[at].memory->bytes});
  }
  FindStrides(walks_, 1, accesses);
}

void LoopBody::FindStrides(const std::vector<Walk>& walks, int vector_scale,
                           std::vector<LoopAccess>& found) const {
  Neighbours neighbours;
  for (const Walk& walk : walks) neighbours.Add(walk.address, found[walk.access].bytes);
  for (const Walk& walk : walks) {
    LoopAccess& access = found[walk.access];
    const std::int64_t step = walk.step.constant;
    if (!walk.step.is_constant() || step < -kLargestStride || step > kLargestStride) continue;
    const Instruction& instruction = (*code_)[access.instruction];
    std::int64_t copies = step == 0 ? 1 : neighbours.Copies(walk.address, step);
    if (instruction.is_scalable && copies == 1)
      copies = ScalableCopies(instruction, step, vector_scale);
    access.stride = step / copies;
    if (step == 0) {
      access.pattern = Pattern::kFixed;
    } else if (std::abs(*access.stride) <= access.bytes ||
               neighbours.Cover(walk.address, std::abs(step))) {
      access.pattern = Pattern::kUnitStride;
    }
  }
}

std::vector<LoopAccess> LoopBody::AccessesIn(const MachineState& state) const {
  std::vector<Walk> walks;
  for (const Walk& walk : walks_) {
    if (walk.step.is_constant()) continue;
    walks.push_back({walk.access, Substituted(walk.address, fixed_registers_, state),
                     Substituted(walk.step, fixed_registers_, state)});
  }
  std::vector<LoopAccess> seen = accesses;
  FindStrides(walks, state.vector_scale, seen);
  return seen;
}

const LoopAccess* LoopBody::AccessAt(std::size_t instruction) const {
  const auto found = std::ranges::lower_bound(accesses, instruction, {}, &LoopAccess::instruction);
  return found != accesses.end() && found->instruction == instruction ? &*found : nullptr;
}

}  // namespace stallprof::binary
