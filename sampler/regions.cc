#define STALLPROF_TABLE_ONLY_
#include "sampler/regions.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <new>

#include "api/stallprof/stallprof.h"
#include "sampler/hook_entry.h"
#include "sampler/system.h"
#include "sampler/thread.h"
#include "sampler/trace.h"

namespace stallprof::sampler {
namespace {

using recording::RegionRecord;

// The CPU clock is a system call. Within this of its last reading, the thread is taken to have run.
constexpr std::uint64_t kCpuClockIntervalNs = 50'000;

constinit std::atomic<std::uint32_t> last_region_id = 0;

constexpr recording::Operation kVisit{recording::CallKind::kUserRegion, {"region"}};

void TraceVisit(CallState& call, std::uint32_t region) {
  CountTransfer(call, {.group = region});
  LinkCall(call, {.context = region});
  EndCall(call);
}

std::uint64_t* ReadingsOf(RegionRecord* totals) {
  return reinterpret_cast<std::uint64_t*>(totals + 1);
}

std::size_t Hash(std::uint16_t parent, std::string_view name) {
  std::uint32_t hash = parent;
  for (const char letter : name) hash = 33 * hash + static_cast<unsigned char>(letter);
  return (hash * 0x9e3779b1U) >> 16;
}

// Whether NameOf would give `name`, in one pass. A name holds no zero, so this stops at one.
bool Spells(const char* text, std::size_t length, std::string_view name) {
  if (text == nullptr || length < name.size()) return false;
#pragma GCC unroll 4
  for (std::size_t i = 0; i < name.size(); ++i) {
    if (text[i] != name[i]) return false;
  }
  return length == name.size() || text[name.size()] == '\0';
}

}  // namespace

std::string_view NameOf(const char* text, std::size_t length) {
  const std::size_t longest =
      text == nullptr ? 0 : std::min<std::size_t>(length, STALLPROF_LONGEST_NAME);
  std::size_t size = 0;
  while (size < longest && text[size] != '\0') ++size;
  return {text, size};
}

class Regions::Entry : public HookEntry {
 public:
  explicit Entry(Regions& regions) : HookEntry(regions.holder_, regions.state_->stack) {}
};

Regions* Regions::Of(ThreadState& state) {
  if (state.regions != nullptr) return state.regions;
  std::byte* memory = MapMemory(sizeof(Regions));
  if (memory == nullptr) return nullptr;
  auto* regions = reinterpret_cast<Regions*>(memory);  // All zero, and mostly never touched.
  regions->state_ = &state;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  return state.regions = regions;
}

void Regions::NoteLimit() {
  if (limit_is_noted_) return;
  RingAccess ring(*state_);
  limit_is_noted_ =
      ring && ring.Write(recording::LossRecord{recording::LossRecord::kRegionLimit, 0, 1});
}

RegionRecord* Regions::AddToBoard(const Node& node) {
  const std::size_t readings = process.config.readings;
  const recording::RecordHeader header{
      RegionRecord::kType,
      static_cast<std::uint32_t>(sizeof header + sizeof(RegionRecord) + 8 * readings +
                                 recording::PadToWord(node.name.size()))};
  if (board_serial_ != process.serial || board_bytes_ + header.bytes > process.config.ring_bytes) {
    // Half of the rings stay for threads.
    if (process.segment->rings_in_use > process.config.ring_count / 2) return nullptr;
    const SharedRing fresh = ClaimSharedRing();
    if (fresh.data == nullptr) return nullptr;
    board_ = fresh.control;
    board_data_ = fresh.data;
    board_bytes_ = 0;
    board_serial_ = process.serial;
  }
  std::byte* at = board_data_ + board_bytes_;
  std::memset(at, 0, header.bytes);
  std::memcpy(at, &header, sizeof header);
  auto* totals =
      new (at + sizeof header) RegionRecord{node.id, nodes_[node.parent].id, state_->tid,
                                            static_cast<std::uint32_t>(readings), state_->start_ns};
  std::memcpy(ReadingsOf(totals) + readings, node.name.data(), node.name.size());
  board_bytes_ += header.bytes;
  board_->board_bytes.store(board_bytes_, std::memory_order_release);
  return totals;
}

// Of the innermost open region; made if need be. 0 if there is no room.
std::uint16_t Regions::FindChild(std::string_view name) {
  const std::uint16_t parent = depth_ == 0 ? 0 : visits_[depth_ - 1].node;
  std::size_t slot = Hash(parent, name) % by_hash_.size();
  for (; by_hash_[slot] != 0; slot = (slot + 1) % by_hash_.size()) {
    const Node& node = nodes_[by_hash_[slot]];
    if (node.parent == parent && node.name == name) return by_hash_[slot];
  }
  if (node_count_ == kMaxRegions || name.size() > names_.size() - name_bytes_) return 0;
  char* copy = names_.data() + name_bytes_;
  std::memmove(copy, name.data(), name.size());
  Node node{nullptr, {copy, name.size()}, ++last_region_id, parent};
  node.totals = AddToBoard(node);
  if (node.totals == nullptr) return 0;
  name_bytes_ += name.size();
  nodes_[++node_count_] = node;
  return by_hash_[slot] = static_cast<std::uint16_t>(node_count_);
}

std::uint16_t Regions::RecallChild(const char* name, std::size_t length) {
  const std::uint16_t parent = depth_ == 0 ? 0 : visits_[depth_ - 1].node;
  const std::uint64_t key = reinterpret_cast<std::uint64_t>(name) + (std::uint64_t{parent} << 20);
  std::uint16_t& guess = by_address_[(key * 0x9e3779b97f4a7c15) >> 56];
  if (guess == 0 || guess > node_count_ || nodes_[guess].parent != parent ||
      !Spells(name, length, nodes_[guess].name)) {
    guess = FindChild(NameOf(name, length));
  }
  return guess;
}

std::uint64_t Regions::CpuAt(std::uint64_t now_ns) {
  if (now_ns - cpu_read_at_ns_ > kCpuClockIntervalNs) {
    cpu_ns_ = ReadClock(CLOCK_THREAD_CPUTIME_ID);
    cpu_read_at_ns_ = now_ns;
  }
  return cpu_ns_ + (now_ns - cpu_read_at_ns_);
}

// The clock is read last, and in End first, so that the time leaves out the reading of counters.
void Regions::Begin(const char* name, std::size_t length) {
  const Entry entry(*this);
  if (!entry) return;
  const std::uint16_t node =
      skipped_depth_ == 0 && depth_ < kMaxDepth ? RecallChild(name, length) : 0;
  if (node == 0) {
    if (skipped_depth_++ == 0) skipped_names_ = {};
    skipped_names_[Hash(0, NameOf(name, length)) % skipped_names_.size()] = true;
    return NoteLimit();
  }
  Visit& visit = visits_[depth_];
  visit = {node, !IsPaused(), HasOpenTrace() && !IsPaused()};
  if (visit.is_traced) BeginCall(traced_visits_[depth_], kVisit, nullptr);
  if (visit.is_counted && process.config.readings != 0) {
    std::copy_n(counters_.Read(*state_).begin(), process.config.readings,
                began_with_[depth_].begin());
  }
  visit.began_ns = Now();
  std::atomic_signal_fence(std::memory_order_seq_cst);
  depth_ = depth_ + 1;
  if (!visit.is_counted) return;
  visit.began_cpu_ns = CpuAt(visit.began_ns);
  RegionRecord& totals = *nodes_[node].totals;
  ++totals.count;
  totals.open_since_cpu_ns = visit.began_cpu_ns;
  totals.open_since_ns = visit.began_ns;
}

void Regions::EndDownTo(std::size_t depth, std::uint64_t now_ns) {
  const Readings* readings = process.config.readings != 0 ? &counters_.Read(*state_) : nullptr;
  const std::uint64_t cpu_ns = CpuAt(now_ns);
  while (depth_ > depth) {
    depth_ = depth_ - 1;
    const Visit& visit = visits_[depth_];
    if (visit.is_traced) TraceVisit(traced_visits_[depth_], nodes_[visit.node].id);
    if (!visit.is_counted) continue;
    RegionRecord* totals = nodes_[visit.node].totals;
    const std::uint64_t wall_ns = now_ns - visit.began_ns;
    totals->open_since_ns = 0;
    totals->wall_ns += wall_ns;
    totals->cpu_ns += std::min(std::max(cpu_ns, visit.began_cpu_ns) - visit.began_cpu_ns, wall_ns);
    for (std::size_t i = 0; readings != nullptr && i < process.config.readings; ++i) {
      ReadingsOf(totals)[i] += (*readings)[i] - began_with_[depth_][i];
    }
  }
}

void Regions::End(const char* name, std::size_t length) {
  const std::uint64_t now_ns = Now();
  const Entry entry(*this);
  if (!entry) return;
  constexpr std::uint64_t kPairNs = 80;  // See docs/performance.md.
  state_->own_time.AddEstimated(kPairNs);
  const std::size_t depth = depth_;
  if (skipped_depth_ == 0 && depth != 0 &&
      Spells(name, length, nodes_[visits_[depth - 1].node].name)) {
    return EndDownTo(depth - 1, std::max(now_ns, visits_[depth - 1].began_ns));
  }
  EndByName(NameOf(name, length), now_ns);
}

void Regions::EndByName(std::string_view name, std::uint64_t now_ns) {
  if (skipped_depth_ != 0 && skipped_names_[Hash(0, name) % skipped_names_.size()]) {
    --skipped_depth_;
    return;
  }
  std::size_t depth = depth_;
  while (depth > 0 && nodes_[visits_[depth - 1].node].name != name) --depth;
  if (depth == 0) {
    const std::uint16_t stray = FindChild(name);
    if (stray != 0) ++nodes_[stray].totals->stray_ends;
    return;
  }
  skipped_depth_ = 0;
  for (std::size_t inner = depth; inner < depth_; ++inner) {
    ++nodes_[visits_[inner].node].totals->cut_short;
  }
  EndDownTo(depth - 1, std::max(now_ns, visits_[depth_ - 1].began_ns));
}

void Regions::Forget() {
  depth_ = 0;
  holder_ = 0;
  skipped_depth_ = name_bytes_ = cpu_read_at_ns_ = 0;
  limit_is_noted_ = false;
  if (std::exchange(node_count_, 0) != 0) by_hash_ = {};
}

void Regions::Finish() {
  for (std::size_t i = 0; i < depth_; ++i) ++nodes_[visits_[i].node].totals->cut_short;
  if (depth_ != 0) EndDownTo(0, Now());
  Forget();
}

void Regions::Inherit(const Regions& parent) {
  for (std::size_t i = 0; i < parent.depth_; ++i) {
    const std::string_view name = parent.nodes_[parent.visits_[i].node].name;
    Begin(name.data(), name.size());
    // The parent has counted the visit, and the child need not end it.
    if (depth_ == i + 1) nodes_[visits_[i].node].totals->count = 0;
  }
  skipped_depth_ = parent.skipped_depth_;
  skipped_names_ = parent.skipped_names_;
}

}  // namespace stallprof::sampler
