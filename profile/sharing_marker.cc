#include "profile/sharing_marker.h"

#include <algorithm>
#include <tuple>

#include "events/data_source.h"
#include "profile/cache_filter.h"

namespace stallprof::profile {
namespace {

using binary::Instruction;
using binary::MemoryOperand;
using Part = SharingMarker::Part;

auto RegistersOf(const MemoryOperand& memory) {
  return std::tie(memory.base, memory.index, memory.scale, memory.in_module,
                  memory.is_thread_local);
}

// A sample lands on the first access that misses, which is mostly a load. The others that run with
// it and go through the same registers tell what else the thread does with the line.
std::vector<Part> Footprint(const binary::FunctionCode& code, std::size_t index) {
  constexpr std::size_t kNearbyInstructions = 32;
  const MemoryOperand& own = *code[index].memory;
  std::vector<Part> parts;
  const auto add = [&](const Instruction& other) {
    if (!other.accesses_memory() || other.prefetches || !other.memory ||
        RegistersOf(*other.memory) != RegistersOf(own)) {
      return;
    }
    const auto offset = static_cast<std::int64_t>(
        static_cast<std::uint64_t>(other.memory->displacement) - own.displacement);
    if (offset > -kLineBytes && offset < kLineBytes) {
      parts.push_back({offset, other.memory->bytes, other.stores});
    }
  };
  const auto is_border = [&](const Instruction& other) {
    return other.flow != Instruction::Flow::kNext || other.Writes(own.base) ||
           other.Writes(own.index);
  };
  for (std::size_t i = index; i < code.size() && i <= index + kNearbyInstructions; ++i) {
    add(code[i]);
    if (is_border(code[i])) break;
  }
  for (std::size_t i = index; i > 0 && i + kNearbyInstructions > index; --i) {
    if (!code.JumpsTo(i).empty() || is_border(code[i - 1])) break;
    add(code[i - 1]);
  }
  return parts;
}

std::uint64_t BytesInLine(std::uint64_t address, const Part& part) {
  const std::int64_t start = static_cast<std::int64_t>(address % kCacheLineBytes) + part.offset;
  const auto below = [](std::int64_t byte) {
    return byte >= kLineBytes ? ~std::uint64_t{0} : (std::uint64_t{1} << std::max(byte, 0L)) - 1;
  };
  return below(start + std::max(part.bytes, 1)) & ~below(start);
}

}  // namespace

const std::vector<Part>& SharingMarker::FootprintOf(const PendingSample& pending) {
  const CodeAddress at{pending.module, pending.access->instruction};
  const auto [known, is_new] = footprints_.try_emplace(at);
  const binary::FunctionLoops* function = is_new ? code_.CodeAt(at) : nullptr;
  const binary::FunctionCode* code = function == nullptr ? nullptr : &function->code();
  const std::optional<std::size_t> index =
      code == nullptr ? std::nullopt : code->IndexAt(at.address);
  if (index && (*code)[*index].memory && !(*code)[*index].repeats) {
    known->second = Footprint(*code, *index);
  }
  return known->second;
}

Touch SharingMarker::TouchOf(const PendingSample& pending, std::int64_t timer) {
  const Sample& sample = pending.sample;
  Touch touch{pending.recorded_ns, pending.thread, sample.cpu,
              sample.event == timer ? static_cast<std::uint64_t>(sample.weight) : 0};
  // A page fault is neither a load nor a store.
  if (!pending.access || pending.access->kind != binary::RecoveredAccess::Kind::kExact ||
      (sample.flags & (Sample::kLoad | Sample::kStore)) == 0) {
    return touch;
  }
  touch.address = pending.access->address;
  const auto add = [&touch](const Part& part) {
    touch.used |= BytesInLine(touch.address, part);
    if (part.stores) touch.written |= BytesInLine(touch.address, part);
  };
  add({0, 1, (sample.flags & Sample::kStore) != 0});
  std::ranges::for_each(FootprintOf(pending), add);
  if ((sample.flags & Sample::kHasOffset) != 0) touch.block = touch.address - sample.offset;
  if ((sample.data_source & events::kFromPeer) != 0) touch.snoop = Touch::Snoop::kPeer;
  if (events::WasModifiedElsewhere(sample.data_source)) touch.snoop = Touch::Snoop::kModified;
  return touch;
}

SharingSearch SharingMarker::Mark(Id process, std::span<PendingSample> batch,
                                  std::uint64_t cache_bytes) {
  SharingSearch search{process};
  if (std::ranges::all_of(batch, [&batch](const PendingSample& pending) {
        return pending.thread == batch[0].thread &&
               !events::WasModifiedElsewhere(pending.sample.data_source);
      })) {
    return search;
  }
  const std::int64_t timer = std::ranges::find_if(events_, &Event::counts_time) - events_.begin();
  std::vector<Touch> touches;
  touches.reserve(batch.size());
  for (const PendingSample& pending : batch) touches.push_back(TouchOf(pending, timer));
  search.parallel_samples =
      FindContention(touches, cache_bytes != 0 ? cache_bytes : kUsualCacheBytes);
  for (std::size_t i = 0; i < batch.size(); ++i) {
    const Touch& touch = touches[i];
    if (touch.sharing == Touch::Sharing::kNone) continue;
    ++search.contended_samples;
    Sample& sample = batch[i].sample;
    sample.address = static_cast<std::int64_t>(touch.address);
    sample.flags |= Sample::kContended;
    if (touch.sharing == Touch::Sharing::kFalse) sample.flags |= Sample::kFalseSharing;
    if (touch.sharing == Touch::Sharing::kTrue) sample.flags |= Sample::kTrueSharing;
    if ((touch.written & BytesInLine(touch.address, {0, 1})) != 0) sample.flags |= Sample::kStore;
  }
  return search;
}

}  // namespace stallprof::profile
