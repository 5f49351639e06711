#include "sampler/sites.h"

#include <atomic>
#include <span>

#include "sampler/modules.h"
#include "sampler/stack_reader.h"
#include "sampler/thread.h"

namespace stallprof::sampler {
namespace {

constinit std::atomic<std::uint32_t> last_site_id = 0;

// Records the path that the state's PathRecorder holds. Returns the site's id, or 0.
std::uint32_t Announce(RingAccess& ring, const Sites::Query& query) {
  const recording::SiteRecord record{++last_site_id, query.is_nested ? 1U : 0U, query.operation};
  ring.AwaitRoom(ring.state().patience_ns);
  AnnounceModules(ring);
  return ring.WriteWithPath(record) ? record.id : 0;
}

std::size_t HookMarks(std::span<const ReturnAddress> marks, const void* caller) {
  constexpr std::size_t kMostHookFrames = 3;
  for (std::size_t i = 0; i < std::min(marks.size(), kMostHookFrames); ++i) {
    if (marks[i].low_bits == static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(caller)))
      return i + 1;
  }
  return 0;
}

}  // namespace

// Both the memory and the frames of a walk: of the words that a step has read, it keeps the one
// that the step took for the return address.
class Sites::Marker {
 public:
  Marker(StackBounds stack, std::uintptr_t frame, const unwind::Registers& caller,
         std::span<ReturnAddress> marks)
      : reader_(stack, frame), frame_(frame), high_(stack.high), caller_(caller), marks_(marks) {}

  std::size_t count() const { return count_; }

  bool Read(std::uint64_t address, std::uint64_t& word) {
    if (count_ == marks_.size() || !reader_.Read(address, word)) return false;
    if (read_count_ < reads_.size()) reads_[read_count_++] = {address, word};
    return true;
  }

  void Clear() { count_ = read_count_ = 0; }

  void Add(const unwind::CodeModule* /*module*/, std::uint64_t /*pc*/) {
    for (const auto& [address, word] : std::span(reads_).first(std::exchange(read_count_, 0))) {
      if (unwind::CodeAddress(word) != caller_.pc || address < frame_ || address >= high_ ||
          address - frame_ > UINT32_MAX) {
        continue;
      }
      marks_[count_++] = {static_cast<std::uint32_t>(address - frame_),
                          static_cast<std::uint32_t>(word)};
      return;
    }
  }

 private:
  StackReader reader_;
  std::uintptr_t frame_;
  std::uint64_t high_;
  const unwind::Registers& caller_;
  std::span<ReturnAddress> marks_;
  std::size_t count_ = 0;
  std::array<std::pair<std::uint64_t, std::uint64_t>, 14> reads_;
  std::size_t read_count_ = 0;
};

Site* Sites::Add(ThreadState& state, const Query& query, std::uint64_t hash) {
  if (index_.size() >= kMostWithPaths || marks_used_ + kMostMarks > marks_.size()) {
    if (!std::exchange(limit_is_noted_, true)) RecordLoss(recording::LossRecord::kSiteLimit);
    return FindByCaller(state, query);
  }
  RingAccess ring(state);
  if (!ring) return nullptr;
  const std::uint64_t began_ns = Now();
  unwind::LoadCurrentRegisters(workspace_.start);
  state.path.registers() = workspace_.start;
  state.path.Walk(state.stack);
  Marker marker(state.stack, query.frame, workspace_.current, {&marks_[marks_used_], kMostMarks});
  ModuleFinder finder;
  unwind::Walker(marker, finder, marker, rule_cache, workspace_).Walk();
  if (recording::IsOpenMp(query.operation.kind)) state.path.DropRuntimeLeaves();
  const bool is_region = query.operation.kind == recording::CallKind::kParallelRegion;
  const Origin* origin = is_region ? state.path.CopyAsOrigin() : nullptr;
  if (query.adds_caller) state.path.AddLeaf(reinterpret_cast<std::uint64_t>(query.caller) - 1);
  const std::uint32_t id = Announce(ring, query);
  state.own_time.AddWallTime(Now() - began_ns);
  if (id == 0) return nullptr;
  const ReturnAddress* marks = &marks_[std::exchange(marks_used_, marks_used_ + marker.count())];
  return &index_.Add({hash,
                      nullptr,
                      marks,
                      {},
                      id,
                      static_cast<std::uint16_t>(marker.count()),
                      query.operation.kind,
                      origin,
                      query.Key(),
                      state.stack.high - query.frame,
                      query.caller,
                      HookMarks({marks, marker.count()}, query.caller)});
}

Site* Sites::FindByCaller(ThreadState& state, const Query& query) {
  const std::uint64_t what = query.Key();
  auto caller = reinterpret_cast<std::uint64_t>(query.caller);
  if (Site* site = index_.Find(Mix(~what, caller))) return site;
  if (index_.size() >= kMostWithCallers) {
    if (query.origin != nullptr) return FindByCaller(state, {query.operation, query.is_nested});
    caller = 1;
  }
  if (Site* site = index_.Find(Mix(~what, caller))) return site;
  RingAccess ring(state);
  if (!ring || index_.size() == kCapacity) return nullptr;
  if (query.origin == nullptr) {
    state.path.SetLeafOnly(caller - 1);
  } else {
    state.path.SetTo(*query.origin);
    if (caller != 0) state.path.AddLeaf(caller - 1);
  }
  const std::uint32_t id = Announce(ring, query);
  if (id == 0) return nullptr;
  return &index_.Add({Mix(~what, caller), nullptr, nullptr, {}, id, 0, query.operation.kind});
}

void Sites::Clear() {
  index_.Clear();
  recent_.fill(nullptr);
  marks_used_ = 0;
  limit_is_noted_ = false;
}

}  // namespace stallprof::sampler
