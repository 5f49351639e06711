#include "profile/store_blame.h"

#include <algorithm>
#include <cstdlib>
#include <tuple>
#include <vector>

#include "profile/contention.h"

namespace stallprof::profile {
namespace {

using binary::Pattern;

constexpr std::size_t kMostCallers = 2;  // Between a store and its loop.

// Fewer samples than this do not show that a store misses.
constexpr std::size_t kLeastSamples = 2;
constexpr std::size_t kMostVictimsEach = 50;

bool IsRecoveredStore(const PendingSample& pending) {
  return pending.access && !pending.address_is_measured && pending.access->stores &&
         (pending.sample.flags & Sample::kContended) == 0;
}

void TakeOver(const PendingSample& culprit, PendingSample& victim) {
  const Sample own = victim.sample;
  victim.sample = culprit.sample;
  victim.sample.time_ns = own.time_ns;
  victim.sample.cpu = own.cpu;
  victim.sample.weight = own.weight;
  victim.sample.region = own.region;
  victim.bucket = culprit.bucket;
  victim.access = culprit.access;
}

}  // namespace

void StoreBlame::Observe(std::span<const CodeAddress> frames, const PendingSample& pending) {
  if (!IsRecoveredStore(pending)) return;
  Store& store = stores_[pending.node];
  for (std::size_t up = 0; up <= kMostCallers && up < frames.size(); ++up) {
    const CodeAddress at = frames[frames.size() - 1 - up];
    const binary::FunctionLoops* function = code_.CodeAt(at);
    const auto place = function == nullptr ? std::nullopt : function->LoopAround(at.address);
    if (!place) continue;
    store = {&function->flow().loops()[place->loop]};
    const binary::LoopAccess* access =
        up == 0 ? function->BodyOf(place->loop).AccessAt(place->instruction) : nullptr;
    if (access == nullptr) return;
    const bool has_short_steps = pending.stride != 0 && std::abs(pending.stride) < kLineBytes;
    if (access->pattern == Pattern::kFixed || access->pattern == Pattern::kUnitStride ||
        has_short_steps) {
      if (!function->code()[place->instruction].loads) store.reach = Reach::kNear;
    } else if (access->runs_every_turn) {
      store.reach = Reach::kFar;
    }
    return;
  }
}

void StoreBlame::Move(std::span<PendingSample> batch) const {
  struct Parties {
    std::vector<PendingSample*> culprits;
    std::vector<PendingSample*> victims;
  };
  absl::flat_hash_map<std::tuple<std::uint32_t, std::int64_t, const void*>, Parties> all;
  for (PendingSample& pending : batch) {
    const auto store = IsRecoveredStore(pending) ? stores_.find(pending.node) : stores_.end();
    if (store == stores_.end() || store->second.loop == nullptr) continue;
    Parties& parties = all[{pending.thread, pending.sample.event, store->second.loop}];
    if (pending.sample.stall == 0 || store->second.reach == Reach::kNear) {
      parties.victims.push_back(&pending);
    } else if (store->second.reach == Reach::kFar) {
      parties.culprits.push_back(&pending);
    }
  }
  for (const auto& [key, parties] : all) {
    const std::vector<PendingSample*>& culprits = parties.culprits;
    if (culprits.size() < kLeastSamples ||
        culprits.size() * kMostVictimsEach < parties.victims.size()) {
      continue;
    }
    // The loop may work on other arrays at other times, and in cache: a victim goes to the culprit
    // just before it, which can have only so many.
    std::size_t latest = 0;
    std::size_t taken = 0;
    for (PendingSample* victim : parties.victims) {
      for (; latest + 1 < culprits.size() && culprits[latest + 1] < victim; ++latest) taken = 0;
      if (++taken <= kMostVictimsEach) TakeOver(*culprits[latest], *victim);
    }
  }
}

}  // namespace stallprof::profile
