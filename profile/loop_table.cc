#include "profile/loop_table.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "profile/frame_roles.h"

namespace stallprof::profile {
namespace {

using binary::LoopAccess;
using binary::SourceFrame;

// Decoding every caller of a large program would take longer than all the rest of the build.
constexpr double kDecodedCallerShare = 0.005;
constexpr std::size_t kMostLookups = 48;  // Of source positions, in each loop.

const char* KindOf(const binary::Instruction& instruction) {
  if (instruction.prefetches) return "prefetch";
  return !instruction.stores ? "load" : instruction.loads ? "update" : "store";
}

// For how many levels, from the outermost, two instructions are in the same inlined call.
std::size_t SharedDepth(const std::vector<CodeFrame>& one, const std::vector<CodeFrame>& other) {
  std::size_t depth = 0;
  for (auto a = one.rbegin(), b = other.rbegin(); a != one.rend() && b != other.rend(); ++a, ++b) {
    if (a->source.function_key != b->source.function_key) break;
    ++depth;
    if (a->source.line != b->source.line) break;
  }
  return depth;
}

// A loop of the system's inlined code, such as std::accumulate's, counts as the line that called
// it.
std::size_t UsersDepth(const std::vector<CodeFrame>& frames, std::size_t depth) {
  for (std::size_t outer = depth; outer > 0; --outer) {
    if (!IsSystemHeader(frames[frames.size() - outer].source.file)) return outer;
  }
  return depth;
}

}  // namespace

// By location: those at which samples end, and the callers that many pass through.
std::vector<bool> LoopTable::WorthDecoding() const {
  std::vector<std::int64_t> through = code_.samples_by_path();
  through.resize(catalog_.paths.size());
  std::vector<bool> worth(catalog_.locations.size());
  std::vector<std::int64_t> by_function(catalog_.functions.size());
  std::int64_t all = 0;
  for (std::size_t path = 0; path < through.size(); ++path) {
    if (through[path] != 0) worth[catalog_.paths[path].location] = true;
    all += through[path];
  }
  for (std::size_t path = through.size(); path-- > 0;) {
    const Path& step = catalog_.paths[path];
    by_function[catalog_.locations[step.location].function] += through[path];
    if (step.parent != kNoId) through[step.parent] += through[path];
  }
  for (std::size_t location = 0; location < worth.size(); ++location) {
    const auto samples = static_cast<double>(by_function[catalog_.locations[location].function]);
    if (samples >= kDecodedCallerShare * static_cast<double>(all)) worth[location] = true;
  }
  return worth;
}

std::vector<CodeAddress> LoopTable::SomeAddresses(const Nest& nest, std::size_t loop) {
  std::vector<CodeAddress> all;
  for (const std::size_t index : nest.flow.loops()[loop].blocks) {
    const binary::ControlFlow::Block& block = nest.flow.blocks()[index];
    for (std::size_t at = block.first; at <= block.last; ++at) {
      all.push_back({nest.module, nest.code[at].address});
    }
  }
  if (all.size() <= kMostLookups) return all;
  std::vector<CodeAddress> some;
  some.reserve(kMostLookups);
  for (std::size_t i = 0; i < kMostLookups; ++i) some.push_back(all[i * all.size() / kMostLookups]);
  return some;
}

// The branches that repeat or leave a loop belong to its statement, or to a `break` below it, or to
// something inlined there, such as an iterator's comparison. The loop was written in the innermost
// function that holds such a branch and most of the body.
LoopTable::Statement LoopTable::FindStatement(const Nest& nest, std::size_t loop,
                                              const std::vector<CodeAddress>& some) {
  const std::vector<std::size_t>& blocks = nest.flow.loops()[loop].blocks;
  Statement best{some[0], 1};
  std::optional<std::tuple<bool, std::size_t, std::int64_t>> best_rank;
  std::size_t tried = 0;
  for (auto index = blocks.rbegin(); index != blocks.rend() && tried < kMostLookups; ++index) {
    const binary::ControlFlow::Block& block = nest.flow.blocks()[*index];
    const bool decides = std::ranges::any_of(block.successors, [&](std::size_t next) {
      return next == blocks[0] || !nest.flow.Holds(loop, next);
    });
    if (!decides || block.loop != loop) continue;
    ++tried;
    const binary::Instruction& last = nest.code[block.last];
    const CodeAddress at{nest.module, last.address};
    const std::vector<CodeFrame>& frames = code_.FramesAt(at);
    std::vector<std::size_t> depths;
    depths.reserve(some.size());
    for (const CodeAddress& other : some)
      depths.push_back(SharedDepth(frames, code_.FramesAt(other)));
    std::ranges::sort(depths);
    const std::size_t depth = std::max<std::size_t>(depths[depths.size() / 4], 1);
    const std::int64_t line = frames[frames.size() - depth].source.line;
    const std::tuple rank(line == 0 || last.flow != binary::Instruction::Flow::kBranch, depth,
                          line);
    if (!best_rank || rank < *best_rank) {
      best = {at, depth};
      best_rank = rank;
    }
  }
  best.depth = UsersDepth(code_.FramesAt(best.at), best.depth);
  return best;
}

// Null if the instruction is from outside the statement's function.
const SourceFrame* LoopTable::SourceIn(const Statement& statement, CodeAddress at) {
  const std::vector<CodeFrame>& frames = code_.FramesAt(at);
  if (SharedDepth(code_.FramesAt(statement.at), frames) < statement.depth) return nullptr;
  return &frames[frames.size() - statement.depth].source;
}

Id LoopTable::AddLoop(const Nest& nest, std::size_t loop) {
  const binary::ControlFlow::Loop& found = nest.flow.loops()[loop];
  if (const auto known = ids_.find(&found); known != ids_.end()) return known->second;
  const Id parent = found.parent ? AddLoop(nest, *found.parent) : kNoId;
  const std::vector<CodeAddress> some = SomeAddresses(nest, loop);
  const Statement statement = statements_.emplace_back(FindStatement(nest, loop, some));
  std::vector<CodeFrame>& frames = code_.FramesAt(statement.at);
  CodeFrame& own = frames[frames.size() - statement.depth];
  std::int64_t last_line = own.source.line;
  for (const CodeAddress& at : some) {
    const SourceFrame* source = SourceIn(statement, at);
    if (source != nullptr && source->file == own.source.file) {
      last_line = std::max<std::int64_t>(last_line, source->line);
    }
  }
  const binary::LoopBody body(nest.code, nest.flow, loop, /*with_accesses=*/false);
  const std::uint64_t header = nest.code[nest.flow.blocks()[found.blocks[0]].first].address;
  catalog_.loop_rows.loops.push_back({parent, code_.AddLocation(statement.at, own), last_line,
                                      static_cast<std::int64_t>(header), body.instructions,
                                      body.loads, body.stores, body.moved_bytes, body.flops,
                                      body.calls, body.vector_bits, body.is_scalable});
  return ids_[&found] = static_cast<Id>(catalog_.loop_rows.loops.size() - 1);
}

void LoopTable::AddAccesses(const Nest& nest, std::size_t loop, Id id) {
  const binary::LoopBody& body = nest.function.BodyOf(loop);
  for (std::size_t index = 0; index < body.accesses.size(); ++index) {
    const LoopAccess access = strides_.UsualAccess(body, index);
    const binary::Instruction& instruction = nest.code[access.instruction];
    const SourceFrame* source = SourceIn(statements_[id], {nest.module, instruction.address});
    catalog_.loop_rows.accesses.push_back({id, static_cast<std::int64_t>(instruction.address),
                                           source == nullptr ? kNoId : code_.AddFile(source->file),
                                           source == nullptr ? 0 : source->line,
                                           KindOf(instruction), access.bytes,
                                           std::string(NameOf(access.pattern)), access.stride});
  }
}

std::vector<std::pair<Id, CodeAddress>> LoopTable::LocationsToDecode() {
  const std::vector<bool> worth = WorthDecoding();
  std::vector<std::pair<Id, CodeAddress>> chosen;
  for (Id location = 0; location < worth.size(); ++location) {
    const CodeAddress at{catalog_.functions[catalog_.locations[location].function].module,
                         static_cast<std::uint64_t>(catalog_.locations[location].address)};
    if (worth[location] && code_.BinaryOf(at.module) != nullptr &&
        code_.FramesAt(at)[0].location == location) {
      chosen.emplace_back(location, at);
    }
  }
  return chosen;
}

void LoopTable::Finish() {
  const std::vector<std::pair<Id, CodeAddress>> locations = LocationsToDecode();
  ModuleTable& modules = code_.modules();
  for (auto last = locations.rbegin(); last != locations.rend(); ++last) {
    modules.errands().Add([&modules, at = last->second] { modules.CodeAt(at); });
  }
  const std::vector<std::int64_t>& samples = code_.samples_by_path();
  std::vector<bool> is_leaf(catalog_.locations.size());
  for (std::size_t path = 0; path < samples.size(); ++path) {
    if (samples[path] != 0) is_leaf[catalog_.paths[path].location] = true;
  }
  absl::flat_hash_set<Id> with_accesses;
  for (const auto& [location, at] : locations) {
    const binary::FunctionLoops* function = modules.CodeAt(at);
    const auto place = function == nullptr ? std::nullopt : function->LoopAround(at.address);
    if (!place) continue;
    const Nest nest{at.module, *function};
    const Id id = AddLoop(nest, place->loop);
    catalog_.locations[location].loop = id;
    if (is_leaf[location] && with_accesses.insert(id).second) AddAccesses(nest, place->loop, id);
  }
}

}  // namespace stallprof::profile
