#include "sampler/openmp/openmp_thread.h"

#include <algorithm>
#include <atomic>

#include "sampler/thread_calls.h"
#include "sampler/trace.h"

namespace stallprof::sampler {
namespace {

using recording::CallKind;
using recording::kLastBarrier;
using recording::kNestedRegion;
using recording::Link;
using recording::LinkKind;
using recording::OpenCallRecord;
using recording::Operation;

constexpr Operation kRegion{CallKind::kParallelRegion, {"omp parallel"}};
constexpr Operation kShare{CallKind::kRegionShare, {"omp share"}};
constexpr Operation kIdle{CallKind::kOpenMpIdle, {"omp idle"}};

constexpr std::uint64_t kSpanNs = 30;  // See docs/openmp.md.

// Where each worker is told that its region has ended, by ThreadState::index.
constinit std::array<std::atomic<OpenCallRecord*>, recording::kMaxRings> worker_records{};

}  // namespace

OpenMpThread* OpenMpThread::Make(ThreadState& state) {
  ThreadCalls* calls = ThreadCalls::Of(state);
  auto* thread = reinterpret_cast<OpenMpThread*>(calls ? MapMemory(sizeof(OpenMpThread)) : nullptr);
  if (thread == nullptr) return nullptr;
  thread->state_ = &state;
  thread->calls_ = calls;
  return state.openmp = thread;
}

// Tasks are often recursive, and their paths without end: a call in one lies right under its
// region. Null inside another call, which has the time.
[[gnu::noinline]] Site* OpenMpThread::FindCallSite(const Operation& operation, const void* caller) {
  const auto frame = reinterpret_cast<std::uintptr_t>(__builtin_dwarf_cfa());
  if (calls_->IsInCall(frame)) return nullptr;
  const Level& level = levels_[depth_];
  if (level.is_in_task) return calls_->FindSite({operation, false, 0, caller, level.origin});
  return calls_->FindSite({operation, false, frame, caller, state_->path.grafting().origin});
}

Site* OpenMpThread::FindLevelSite(const Operation& operation) {
  const Level& level = levels_[depth_];
  if (level.context == 0) return nullptr;
  return calls_->FindSite({operation, false, 0, level.leaf, level.origin});
}

Link OpenMpThread::TeamLink(LinkKind kind) const {
  const Level& level = levels_[depth_];
  return {.kind = kind,
          .peer = level.number,
          .tag = level.size,
          .order = kind == LinkKind::kTeamBarrier ? level.barriers : 0,
          .context = level.context};
}

// The builder takes a worker's pauses off its idle time, so all that it does in them goes there.
bool OpenMpThread::IsIdleIfPaused(const Site& site) const {
  const Level& level = levels_[depth_];
  return is_worker_ && depth_ == 1 && idle_site_ != nullptr &&
         (&site == level.share_site || &site == level.last_barrier);
}

void OpenMpThread::Count(const Span& span, std::uint64_t calls, std::uint64_t end_ticks,
                         const Link* link) {
  // A thread that moves to another core can find its counter a few ticks behind.
  const std::uint64_t ticks = std::max(end_ticks, span.begin_ticks) - span.begin_ticks;
  if (!span.is_paused) {
    calls_->CountSpan(*span.site, span.site == idle_site_ ? 0 : levels_[depth_].group, calls,
                      ticks);
  } else if (IsIdleIfPaused(*span.site)) {
    calls_->CountSpan(*idle_site_, 0, 0, ticks);
  }
  state_->own_time.AddEstimated(kSpanNs);
  if (!HasOpenTrace() || (span.is_paused && link == nullptr)) return;
  calls_->TraceSpan(
      {span.begin_ticks, ticks, span.site->id, span.is_paused ? recording::kWhilePaused : 0U},
      link);
}

void OpenMpThread::Open(Scope& scope, Site* site, std::uint64_t now_ticks) {
  const Level& level = levels_[depth_];
  static_cast<Span&>(scope) = {site, now_ticks, level.is_paused};
  if (site == nullptr || level.is_paused) return;
  if (scope.record == nullptr) {
    scope.record = calls_->ClaimOpenRecord(2 * depth_ + (&scope == &level.share ? 1 : 0));
    if (scope.record == nullptr) return;
    scope.record->object = recording::kNoObject;
  }
  scope.record->since_ticks = now_ticks;
  scope.record->group = level.group;
  scope.record->site = site->id;
}

void OpenMpThread::Close(Scope& scope, std::uint64_t calls, std::uint64_t now_ticks,
                         LinkKind kind) {
  if (scope.site == nullptr) return;
  if (scope.record != nullptr) scope.record->site = 0;
  const Link link = TeamLink(kind);
  Count(scope, calls, now_ticks, kind == LinkKind::kNone ? nullptr : &link);
  scope.site = nullptr;
}

void OpenMpThread::Hold(Site& site, std::uint64_t now_ticks) {
  Level& level = levels_[depth_];
  // A region is counted as a whole or not at all, so that its times add up.
  level.wait = {&site, now_ticks, level.context != 0 ? level.is_paused : IsPaused()};
  OpenCallRecord& record = calls_->Hold(site);
  record.since_ticks = now_ticks;
  record.group = level.group;
  record.site = level.wait.is_paused ? 0 : site.id;
  if (!is_worker_ || depth_ != 1 || &site != level.last_barrier || idle_site_ == nullptr) return;
  if (level.wait.is_paused || &site == idle_site_) {
    record.site = idle_site_->id;
    record.group = 0;
  }
  record.context = record.site == site.id && HasOpenTrace() ? level.context : 0;
  record.order = level.barriers;
  record.tag = level.size;
  record.next_site = idle_site_->id;
  state_->path.grafting().last_barrier = &record;
  std::atomic<OpenCallRecord*>& shown = worker_records[state_->index];
  if (shown.load(std::memory_order_relaxed) != &record) shown = &record;
}

void OpenMpThread::Release(std::uint64_t calls, std::uint64_t now_ticks, const Link* link) {
  Span& wait = levels_[depth_].wait;
  calls_->Release();
  Count(wait, calls, now_ticks, link);
  wait.site = nullptr;
}

void OpenMpThread::Enter(const Team& team, int number, int size) {
  Level& level = levels_[++depth_];
  level.origin = team.origin;
  level.leaf = team.leaf;
  level.return_address = team.return_address;
  level.context = team.context;
  level.is_paused = team.is_paused;
  level.group = team.group + std::min<std::uint32_t>(number, recording::kTeamNumbers - 1);
  level.number = number;
  level.size = size;
  level.barriers = 0;
  level.is_in_task = false;
  level.share_site = level.last_barrier = nullptr;
}

[[gnu::noinline]] Team* OpenMpThread::BeginRegion(const void* return_address, void (*body)(void*)) {
  Grafting& grafting = state_->path.grafting();
  grafting.is_on = true;
  // The call may have been a jump, and often has no line of its own. The body begins at the line
  // of the directive.
  const void* leaf = body == nullptr ? nullptr : reinterpret_cast<const char*>(body) + 1;
  Site* site = nullptr;
  if (unfollowed_ == 0 && depth_ + 1 < kMostLevels) {
    site = calls_->FindSite({depth_ == 0 ? kRegion : kNestedRegion, false,
                             reinterpret_cast<std::uintptr_t>(__builtin_dwarf_cfa()),
                             leaf != nullptr ? leaf : return_address, grafting.origin,
                             leaf != nullptr});
  }
  if (site == nullptr) {
    ++unfollowed_;
    return nullptr;
  }
  Team& team = levels_[depth_ + 1].team;
  team.origin = site->origin;
  team.leaf = leaf == nullptr && site->origin == nullptr ? return_address : leaf;
  team.return_address = return_address;
  team.context = (state_->index << 48) + ++regions_opened_;
  team.group = site->id * recording::kTeamNumbers;
  team.is_paused = IsPaused();
  Enter(team, 0, 1);
  Open(levels_[depth_].region, site, Ticks());
  return &team;
}

Team* OpenMpThread::OwnTeam() {
  Level& level = levels_[depth_];
  return unfollowed_ == 0 && level.region.site != nullptr ? &level.team : nullptr;
}

void OpenMpThread::EndRegion() {
  if (unfollowed_ != 0) {
    --unfollowed_;
  } else if (OwnTeam() != nullptr) {
    EndShare();
    Close(levels_[depth_].region, 1, Ticks(), LinkKind::kFork);
    --depth_;
  }
}

// Of a worker.
void OpenMpThread::EndLastBarrier(std::uint64_t now_ticks) {
  Level& level = levels_[depth_];
  Grafting& grafting = state_->path.grafting();
  const OpenCallRecord* record = grafting.last_barrier;
  grafting.origin = nullptr;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  grafting.last_barrier = nullptr;
  idle_since_ticks_ = now_ticks;
  if (level.wait.site == idle_site_ && idle_site_ != nullptr) {
    idle_since_ticks_ = level.wait.begin_ticks;
    DropWait();
  } else if (level.wait.site != nullptr) {
    if (record != nullptr && record->HasEnded()) {
      idle_since_ticks_ = std::min(record->until_ticks, now_ticks);
    }
    const Link link = TeamLink(LinkKind::kTeamBarrier);
    Release(1, idle_since_ticks_, &link);
  }
}

void OpenMpThread::EndIdle(std::uint64_t now_ticks) {
  if (is_worker_) {
    EndLastBarrier(now_ticks);
  } else {
    idle_since_ticks_ = state_->start_ticks;
    if (idle_site_ == nullptr) idle_site_ = FindCallSite(kIdle, nullptr);
  }
  depth_ = unfollowed_ = 0;
  if (idle_site_ != nullptr) Count({idle_site_, idle_since_ticks_}, 1, now_ticks, nullptr);
}

void OpenMpThread::BeginShare(Team* team, int number, int size) {
  if (number == 0 && (team == nullptr || team != OwnTeam())) return;
  const std::uint64_t now_ticks = Ticks();
  if (number != 0) {
    EndIdle(now_ticks);
    is_worker_ = true;
    // The first level's team is never used, and so is all zero.
    Enter(team != nullptr ? *team : levels_[0].team, number, size);
    state_->path.grafting() = {true, levels_[depth_].origin};
    // Written only on a change, so that the line stays in every member's cache.
    const auto member = static_cast<std::uint16_t>(state_->index + 1);
    if (team != nullptr && number < std::ssize(team->members) && team->members[number] != member) {
      team->members[number] = member;
    }
  }
  Level& level = levels_[depth_];
  level.size = size;
  level.share_site = FindLevelSite(kShare);
  Open(level.share, level.share_site, now_ticks);
}

[[gnu::noinline]] void OpenMpThread::Arrive() {
  Level& level = levels_[depth_];
  if (unfollowed_ != 0 || depth_ == 0 || level.last_barrier != nullptr) return;
  const std::uint64_t now_ticks = Ticks();
  Close(level.share, 1, now_ticks, LinkKind::kShare);
  if (calls_->IsInCall(reinterpret_cast<std::uintptr_t>(__builtin_dwarf_cfa()))) return;
  level.last_barrier = level.context != 0 ? FindLevelSite(kLastBarrier) : idle_site_;
  if (level.last_barrier != nullptr) Hold(*level.last_barrier, now_ticks);
}

void OpenMpThread::UndoArrival() {
  Level& level = levels_[depth_];
  if (unfollowed_ != 0 || level.last_barrier == nullptr) return;
  level.last_barrier = nullptr;
  if (depth_ == 1) state_->path.grafting().last_barrier = nullptr;
  EndWait();
  Open(level.share, level.share_site, Ticks());
}

void OpenMpThread::EndShare() {
  Level& level = levels_[depth_];
  if (OwnTeam() == nullptr) return Arrive();
  if (level.share.site == nullptr && level.last_barrier == nullptr) return;
  const std::uint64_t now_ticks = Ticks();
  for (int number = 1; number < std::min<int>(level.size, recording::kTeamNumbers); ++number) {
    const std::uint16_t member = level.team.members[number];
    OpenCallRecord* record = member == 0 ? nullptr : worker_records[member - 1].load();
    if (record == nullptr) continue;
    std::atomic_ref(record->until_ticks).store(now_ticks, std::memory_order_relaxed);
  }
  Close(level.share, 1, now_ticks, LinkKind::kShare);
  const Link link = TeamLink(LinkKind::kTeamBarrier);
  if (level.wait.site != nullptr) Release(1, now_ticks, &link);
  level.last_barrier = nullptr;
}

bool OpenMpThread::BeginWait(const Operation& operation, const void* caller) {
  Site* site = FindCallSite(operation, caller);
  if (site != nullptr) Hold(*site, Ticks());
  return site != nullptr;
}

void OpenMpThread::EndWait(std::uint64_t lock) {
  Level& level = levels_[depth_];
  if (level.wait.site == nullptr || level.wait.site == level.last_barrier) return;
  const bool is_team_barrier =
      level.wait.site->kind == CallKind::kOpenMpBarrier && level.context != 0 && unfollowed_ == 0;
  const Link link = is_team_barrier ? TeamLink(LinkKind::kTeamBarrier)
                                    : Link{.kind = LinkKind::kAcquire, .context = lock};
  if (is_team_barrier) ++level.barriers;
  Release(1, Ticks(), is_team_barrier || lock != 0 ? &link : nullptr);
}

void OpenMpThread::DropWait() {
  if (std::exchange(levels_[depth_].wait.site, nullptr) != nullptr) calls_->Release();
}

void OpenMpThread::AddLockCall(const Operation& operation, const void* caller,
                               std::uint64_t begin_ticks, LinkKind kind, std::uint64_t lock) {
  const std::uint64_t end_ticks = kind == LinkKind::kRelease ? begin_ticks : Ticks();
  Site* site = FindCallSite(operation, caller);
  const Level& level = levels_[depth_];
  const Link link{.kind = kind, .context = lock};
  if (site == nullptr) return;
  Count({site, begin_ticks, level.context != 0 ? level.is_paused : IsPaused()}, 1, end_ticks,
        &link);
}

Site* OpenMpThread::SuspendWait() {
  Level& level = levels_[depth_];
  Site* wait = level.wait.site;
  if (wait == nullptr) return nullptr;
  const std::uint64_t now_ticks = Ticks();
  Release(0, now_ticks, nullptr);
  if (wait == level.last_barrier) Open(level.share, level.share_site, now_ticks);
  return wait;
}

void OpenMpThread::ResumeWait(Site* wait) {
  if (wait == nullptr) return;
  Level& level = levels_[depth_];
  const std::uint64_t now_ticks = Ticks();
  if (wait == level.last_barrier) Close(level.share, 0, now_ticks, LinkKind::kNone);
  Hold(*wait, now_ticks);
}

void OpenMpThread::Finish() {
  const std::uint64_t now_ticks = Ticks();
  if (is_worker_ && depth_ == 1 && levels_[1].last_barrier != nullptr) EndIdle(now_ticks);
  // What is left was cut short by pthread_exit or a cancellation.
  for (;; --depth_) {
    DropWait();
    Close(levels_[depth_].share, 1, now_ticks, LinkKind::kNone);
    Close(levels_[depth_].region, 1, now_ticks, LinkKind::kNone);
    if (depth_ == 0) break;
  }
  unfollowed_ = 0;
  is_worker_ = levels_[0].is_in_task = false;
}

}  // namespace stallprof::sampler
