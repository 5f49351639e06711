// The part of ThreadCalls that serves spans whose two ends are in different hooks.
#include "sampler/hook_entry.h"
#include "sampler/thread.h"
#include "sampler/thread_calls.h"

namespace stallprof::sampler {

Site* ThreadCalls::FindSite(const Sites::Query& query) {
  const HookEntry entry(holder_, state_->stack);
  if (!entry || (open_record_ == nullptr && (open_record_ = ClaimOpenRecord(0)) == nullptr)) {
    return nullptr;
  }
  Site* site = IsOnOwnStack(query.frame) ? sites_.Find(*state_, state_->stack.high, query)
                                         : sites_.FindByCaller(*state_, query);
  if (site == nullptr) RecordLoss(recording::LossRecord::kCalls);
  return site;
}

void ThreadCalls::CountSpan(Site& site, std::uint32_t group, std::uint64_t calls,
                            std::uint64_t ticks) {
  const HookEntry entry(holder_, state_->stack);
  if (!entry) return;
  recording::TallyRecord*& last = site.last_tallies[0];
  if (last == nullptr || last->key.group != group) {
    last = FindTally(KeyOf(site.id, /*is_mpi=*/false, {.group = group}));
    if (last == nullptr) return;
  }
  last->calls += calls;
  last->ticks += ticks;
}

void ThreadCalls::TraceSpan(const recording::CallRecord& record, const recording::Link* link) {
  CallState call{.begin_ticks = record.begin_ticks,
                 .end_ticks = record.begin_ticks + record.ticks,
                 .site_id = record.site,
                 .flags = record.flags};
  Trace(call, link, /*found_nothing=*/false);
}

recording::OpenCallRecord& ThreadCalls::Hold(const Site& site) {
  open_frame_ = kHeld;
  open_site_ = &site;
  open_record_->object = recording::kNoObject;
  return *open_record_;
}

void ThreadCalls::Release() {
  open_record_->site = open_record_->next_site = open_record_->group = 0;
  open_site_ = nullptr;
}

}  // namespace stallprof::sampler
