#include "analysis/trace/collectives.h"

namespace stallprof::analysis {
namespace {

using recording::Link;
using recording::LinkKind;
using recording::Shape;

// Where a member is missing, no collective is ever complete.
constexpr std::int64_t kMostHeldCalls = 8192;

bool Starts(const Link& link) {
  return link.kind == LinkKind::kCollective || link.kind == LinkKind::kCollectiveStart ||
         link.kind == LinkKind::kTeamBarrier;
}

bool Ends(const Link& link) {
  return link.kind == LinkKind::kCollective || link.kind == LinkKind::kCollectiveEnd ||
         link.kind == LinkKind::kTeamBarrier;
}

// MPI promises that only of a barrier, and of data that must come from the others. Where counts
// vary, as in MPI_Alltoallv, some may be zero.
bool Binds(const Call& call, const Link& link) {
  const std::string& name = call.about->name;
  if (link.shape == Shape::kBarrier || link.kind == LinkKind::kTeamBarrier) return true;
  const bool varies = name.ends_with('v') || name.ends_with('w') || name.ends_with("_scatter") ||
                      name.ends_with("v_c") || name.ends_with("w_c") ||
                      name.starts_with("MPI_Start");
  return link.bytes != 0 && !varies && link.shape != Shape::kNone && link.shape != Shape::kFence;
}

bool NeedsAll(const Call& call, const Collective& collective) {
  return collective.shape == Shape::kAllToOne ? call.rank == collective.root_rank
                                              : collective.shape != Shape::kOneToAll;
}

bool MayEnd(const Call& call, const Collective& collective) {
  if (!collective.binds || collective.arrived >= collective.size) return true;
  return collective.shape == Shape::kOneToAll ? collective.root != nullptr
                                              : !NeedsAll(call, collective);
}

}  // namespace

CollectiveMatcher::Key CollectiveMatcher::KeyOf(const Call& call, const Link& link) {
  return {link.kind == LinkKind::kTeamBarrier ? call.process : profile::kNoId, link.context,
          link.order};
}

void CollectiveMatcher::Arrive(const CallPtr& call, const Link& link, Open& open) {
  if (open.arrived++ == 0) {
    open.is_of_team = link.kind == LinkKind::kTeamBarrier;
    open.shape = open.is_of_team ? Shape::kBarrier : link.shape;
    open.size = link.tag;
    open.root_rank = link.peer;
  }
  ++held_calls_;
  open.binds |= Binds(*call, link);
  const bool is_root = call->rank == open.root_rank && !open.root;
  if (is_root) open.root = call;
  if (!open.last || call->shown_begin_ns >= open.last->shown_begin_ns) open.last = call;
  if (!Ends(link)) open.starts[call->process] = call;
  if (!is_root && open.arrived < open.size) return;
  std::erase_if(open.blocked, [&](const CallPtr& blocked) {
    if (!MayEnd(*blocked, open)) return false;
    --blocked->awaited;
    blocked->Follow(*call);
    on_ready_(*blocked);
    return true;
  });
}

void CollectiveMatcher::Begin(const CallPtr& call) {
  if (held_calls_ > kept_calls_ + kMostHeldCalls) DropAbandoned();
  for (const Link& link : call->links) {
    if (Starts(link)) Arrive(call, link, open_[KeyOf(*call, link)]);
    if (!Ends(link)) continue;
    const auto open = open_.find(KeyOf(*call, link));
    if (open == open_.end() || MayEnd(*call, open->second)) continue;
    ++call->awaited;
    open->second.blocked.push_back(call);
  }
}

void CollectiveMatcher::Bind(Call& call) {
  for (const Link& link : call.links) {
    const auto found = Ends(link) ? open_.find(KeyOf(call, link)) : open_.end();
    if (found == open_.end()) continue;
    const Open& open = found->second;
    const CallPtr& cause = open.shape == Shape::kOneToAll ? open.root : open.last;
    if (cause && open.shape != Shape::kNone && (open.binds || cause->begin_ns <= call.end_ns) &&
        (open.shape == Shape::kOneToAll || NeedsAll(call, open))) {
      call.Follow(*cause);
    }
  }
}

void CollectiveMatcher::End(const CallPtr& call) {
  for (const Link& link : call->links) {
    const auto found = Ends(link) ? open_.find(KeyOf(*call, link)) : open_.end();
    if (found == open_.end()) continue;
    Open& open = found->second;
    const auto start = open.starts.find(call->process);
    open.ended.push_back({start == open.starts.end() ? call : start->second, call});
    listener_.OnLeave(call, open);
    if (std::ssize(open.ended) < open.size) continue;
    listener_.OnAllLeft(open);
    held_calls_ -= open.arrived;
    open_.erase(found);
  }
}

// Those who come later cannot wait for those who have left.
void CollectiveMatcher::DropAbandoned() {
  for (auto open = open_.begin(); open != open_.end();) {
    const auto entry = open++;
    if (std::ssize(entry->second.ended) < entry->second.arrived) continue;
    held_calls_ -= entry->second.arrived;
    open_.erase(entry);
  }
  kept_calls_ = held_calls_;
}

}  // namespace stallprof::analysis
