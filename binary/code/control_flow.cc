#include "binary/code/control_flow.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

namespace stallprof::binary {
namespace {

using Flow = Instruction::Flow;

bool EndsBlock(const Instruction& instruction) {
  return instruction.flow != Flow::kNext && instruction.flow != Flow::kCall;
}

}  // namespace

ControlFlow::ControlFlow(const FunctionCode& code) {
  if (code.size() == 0) return;
  FindBlocks(code);
  LinkJumpTables(code);
  const std::vector<std::size_t> order = ReversePostorder();
  std::vector<std::vector<std::size_t>> predecessors(blocks_.size());
  for (const std::size_t block : order) {
    for (const std::size_t next : blocks_[block].successors) predecessors[next].push_back(block);
  }
  FindLoops(order, std::nullopt, predecessors);
  for (std::size_t loop = 0; loop < loops_.size(); ++loop) {
    if (loops_[loop].depth == kMaxDepth) continue;
    const std::vector<std::size_t> body(loops_[loop].blocks.begin() + 1, loops_[loop].blocks.end());
    FindLoops(body, loop, predecessors);
  }
}

void ControlFlow::FindBlocks(const FunctionCode& code) {
  for (std::size_t at = 0; at < code.size(); ++at) {
    if (at == 0 || !code.JumpsTo(at).empty() || EndsBlock(code[at - 1])) blocks_.push_back({at});
    blocks_.back().last = at;
  }
  for (std::size_t index = 0; index < blocks_.size(); ++index) {
    Block& block = blocks_[index];
    if (const auto target = code[block.last].target) block.successors.push_back(BlockAt(*target));
    if (index + 1 < blocks_.size() && code.FallsInto(block.last + 1)) {
      block.successors.push_back(index + 1);
    }
  }
}

// The tables themselves are data. Code that nothing else leads to is taken for a case of the
// nearest indirect jump before it that can be reached, or else of the first.
void ControlFlow::LinkJumpTables(const FunctionCode& code) {
  std::vector<bool> is_reached(blocks_.size());
  for (const std::size_t block : ReversePostorder()) is_reached[block] = true;
  const auto dispatches = [&](std::size_t block) {
    return is_reached[block] && IsIndirectJump(code[blocks_[block].last]);
  };
  std::size_t dispatch = 0;
  while (dispatch < blocks_.size() && !dispatches(dispatch)) ++dispatch;
  for (std::size_t index = 1; index < blocks_.size() && dispatch < blocks_.size(); ++index) {
    Block& block = blocks_[index];
    if (!code.FallsInto(block.first) && code.JumpsTo(block.first).empty()) {
      // Padding may lie between the last jump and the case, or be all that there is.
      const bool is_padding =
          code[block.last].operation == Operation::kNothing && block.successors.empty();
      if (!is_padding) blocks_[dispatch].successors.push_back(index);
    }
    if (dispatches(index)) {
      dispatch = index;
    } else if (IsIndirectJump(code[block.last])) {
      block.successors.push_back(dispatch);  // In an interpreter each case dispatches the next.
    }
  }
}

std::size_t ControlFlow::BlockAt(std::size_t instruction) const {
  return std::ranges::lower_bound(blocks_, instruction, {}, &Block::last) - blocks_.begin();
}

std::vector<std::size_t> ControlFlow::ReversePostorder() const {
  std::vector<std::size_t> order;
  std::vector<bool> seen(blocks_.size());
  std::vector<std::pair<std::size_t, std::size_t>> open = {{0, 0}};  // With successors done.
  seen[0] = true;
  while (!open.empty()) {
    auto& [block, done] = open.back();
    if (done == blocks_[block].successors.size()) {
      order.push_back(block);
      open.pop_back();
    } else if (const std::size_t next = blocks_[block].successors[done++]; !seen[next]) {
      seen[next] = true;
      open.emplace_back(next, 0);
    }
  }
  std::ranges::reverse(order);
  return order;
}

// Kosaraju's second pass: in reverse postorder, what leads to a block and is not yet taken is its
// component.
void ControlFlow::FindLoops(std::span<const std::size_t> region, std::optional<std::size_t> parent,
                            const std::vector<std::vector<std::size_t>>& predecessors) {
  absl::flat_hash_map<std::size_t, std::size_t> untaken;  // To a block's place in the region.
  for (std::size_t place = 0; place < region.size(); ++place) untaken[region[place]] = place;
  for (std::size_t header = 0; header < region.size(); ++header) {
    if (untaken.erase(region[header]) == 0) continue;
    std::vector<std::size_t> members = {header};
    for (std::size_t i = 0; i < members.size(); ++i) {
      for (const std::size_t before : predecessors[region[members[i]]]) {
        if (const auto taken = untaken.extract(before)) members.push_back(taken.mapped());
      }
    }
    if (members.size() == 1 &&
        std::ranges::count(predecessors[region[header]], region[header]) == 0) {
      continue;
    }
    std::ranges::sort(members);
    for (std::size_t& member : members) {
      member = region[member];
      blocks_[member].loop = loops_.size();
    }
    loops_.push_back({std::move(members), parent, parent ? loops_[*parent].depth + 1 : 1});
  }
}

std::optional<std::size_t> ControlFlow::LoopAt(std::size_t instruction) const {
  return blocks_[BlockAt(instruction)].loop;
}

bool ControlFlow::Holds(std::size_t loop, std::size_t block) const {
  std::optional<std::size_t> around = blocks_[block].loop;
  while (around && *around > loop) around = loops_[*around].parent;
  return around == loop;
}

// In that order a block can be avoided just if some jump passes over it.
std::vector<bool> ControlFlow::RunsEveryTurn(std::size_t loop) const {
  const std::vector<std::size_t>& members = loops_[loop].blocks;
  absl::flat_hash_map<std::size_t, std::size_t> places;
  for (std::size_t place = 0; place < members.size(); ++place) places[members[place]] = place;
  places[members[0]] = members.size();
  std::vector<bool> always;
  std::size_t farthest = 0;
  for (const std::size_t block : members) {
    always.push_back(farthest == always.size());
    for (const std::size_t next : blocks_[block].successors) {
      if (places.contains(next)) farthest = std::max(farthest, places[next]);
    }
  }
  return always;
}

}  // namespace stallprof::binary
