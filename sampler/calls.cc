#include "sampler/calls.h"

#include <atomic>
#include <bit>

#include "sampler/hook_entry.h"
#include "sampler/slots.h"
#include "sampler/thread.h"
#include "sampler/thread_calls.h"
#include "sampler/trace.h"

namespace stallprof::sampler {
namespace {

using recording::TallyRecord;

// See docs/performance.md.
constexpr std::uint64_t kCallNs = 60;
constexpr std::uint64_t kTraceEventNs = 30;

// Between two calls of a run of polls, the program does less than this: about 2 us.
constexpr std::uint64_t kLongestPollGapTicks = 5000;
// Signals and the scheduler make longer gaps, which may add up to this part of the run.
constexpr std::uint64_t kPollsPerInterruption = 8;

// False in the child of a fork, for a call that its parent began.
bool IsTimed(const CallState& call) {
  return call.calls != nullptr && call.serial == process.serial && IsSampling();
}

// A thread that moves to another core can find its counter a few ticks behind.
void Stamp(CallState& call) {
  if (call.end_ticks == 0) call.end_ticks = std::max(Ticks(), call.begin_ticks);
}

void AddTransfer(TallyRecord& tally, const recording::Transfer& transfer) {
  if (transfer.direction == recording::Direction::kNone) return;
  tally.transfers += transfer.count;
  tally.bytes += transfer.bytes;
}

recording::Link FileLink(const recording::Transfer& transfer) {
  using enum recording::LinkKind;
  const bool is_in = transfer.direction == recording::Direction::kIn;
  const bool is_out = transfer.direction == recording::Direction::kOut;
  return {.kind = is_in ? kFileRead : (is_out ? kFileWritten : kFile),
          .peer = transfer.object,
          .bytes = transfer.bytes};
}

}  // namespace

class ThreadCalls::Entry : public HookEntry {
 public:
  explicit Entry(ThreadCalls& calls) : HookEntry(calls.holder_, calls.state_->stack) {}
};

[[gnu::noinline]] ThreadCalls* ThreadCalls::Of(ThreadState& state) {
  if (state.calls != nullptr) return state.calls;
  auto* calls = reinterpret_cast<ThreadCalls*>(MapMemory(sizeof(ThreadCalls)));
  if (calls == nullptr) return nullptr;
  calls->state_ = &state;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  return state.calls = calls;
}

bool ThreadCalls::IsOnOwnStack(std::uintptr_t frame) const {
  return frame - state_->stack.low < state_->stack.high - state_->stack.low;
}

recording::OpenCallRecord* ThreadCalls::ClaimOpenRecord(std::uint16_t scope) {
  stream_ = static_cast<std::uint16_t>(&state_->ring.control() - process.segment->rings.data());
  return PutInSlot(recording::OpenCallRecord{0, stream_, scope});
}

// A call that was left by a jump is no longer on the stack.
bool ThreadCalls::IsInCall(std::uintptr_t frame) {
  if (open_site_ == nullptr) return false;
  if (open_frame_ == kHeld) return true;
  if (!IsOnOwnStack(open_frame_)) return frame < open_frame_ && open_frame_ - frame < 1 << 20;
  if (!IsOnOwnStack(frame)) return true;
  return frame < open_frame_ && open_site_->FirstMismatch(open_frame_, 0) == open_site_->mark_count;
}

[[gnu::always_inline]] inline void ThreadCalls::Open(CallState& call, Site& site,
                                                     std::uintptr_t frame, bool is_nested) {
  const bool is_paused = IsPaused();
  const bool is_open = !is_nested && !recording::IsScope(site.kind);
  recording::OpenCallRecord* record = open_record_;
  call = {this,
          &site,
          Ticks(),
          0,
          0,
          process.serial,
          site.id,
          is_paused ? recording::kWhilePaused : 0U,
          HasOpenTrace(),
          is_paused,
          is_open};
  if (!is_open || record == nullptr) return;
  open_frame_ = frame;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  open_site_ = &site;
  record->object = recording::kNoObject;
  record->since_ticks = call.begin_ticks;
  record->site = is_paused ? 0 : site.id;
}

[[gnu::always_inline]] inline bool ThreadCalls::BeginAgain(CallState& call,
                                                           const recording::Operation& operation,
                                                           std::uintptr_t frame,
                                                           const void* caller) {
  if (holder_ != 0 || open_site_ != nullptr) return false;
  Site* site = sites_.FindRecent(
      state_->stack.high, {operation, false, frame, caller, state_->path.grafting().Current()});
  if (site != nullptr) Open(call, *site, frame, /*is_nested=*/false);
  return site != nullptr;
}

[[gnu::noinline]] void ThreadCalls::Begin(CallState& call, const recording::Operation& operation,
                                          std::uintptr_t frame, const void* caller) {
  const Entry entry(*this);
  if (!entry) return;
  if (open_record_ == nullptr && (open_record_ = ClaimOpenRecord(0)) == nullptr) return;
  const Sites::Query query{operation, open_site_ != nullptr && IsInCall(frame), frame, caller,
                           state_->path.grafting().Current()};
  Site* site = IsOnOwnStack(frame) ? sites_.Find(*state_, state_->stack.high, query)
                                   : sites_.FindByCaller(*state_, query);
  if (site == nullptr) return RecordLoss(recording::LossRecord::kCalls);
  Open(call, *site, frame, query.is_nested);
}

void ThreadCalls::NameObject(const CallState& call, std::int32_t object) {
  if (call.is_open) open_record_->object = object;
}

[[gnu::noinline]] TallyRecord* ThreadCalls::FindTally(TallyRecord::Key key) {
  const auto words = std::bit_cast<std::array<std::uint64_t, 2>>(key);
  const std::uint64_t hash = Mix(Mix(0, words[0]), words[1]);
  Tally* tally = tallies_.Find(hash);
  return tally != nullptr ? tally->record : AddTally(key, hash);
}

// Past the limit, a site's further objects and sizes are added together.
[[gnu::noinline]] TallyRecord* ThreadCalls::AddTally(const TallyRecord::Key& key,
                                                     std::uint64_t hash) {
  const TallyRecord::Key plain{key.site, recording::kNoObject, 0, key.direction, 0, key.stream};
  if (tallies_.size() >= kMostDetailedTallies && key != plain) {
    if (!std::exchange(limit_is_noted_, true)) RecordLoss(recording::LossRecord::kTallyLimit);
    return FindTally(plain);
  }
  TallyRecord* record =
      tallies_.size() < kMostTallies ? PutInSlot(TallyRecord{0, 0, key}) : nullptr;
  if (record != nullptr) return tallies_.Add({hash, nullptr, record, 0}).record;
  RecordLoss(recording::LossRecord::kCalls);
  return nullptr;
}

[[gnu::always_inline]] inline void ThreadCalls::Count(CallState& call,
                                                      const recording::Transfer& transfer) {
  Stamp(call);
  const Entry entry(*this);
  if (!entry || (call.flags & recording::kWhilePaused) != 0) return;
  Site& site = *call.site;
  const TallyRecord::Key key = KeyOf(site.id, recording::IsMpi(site.kind), transfer);
  TallyRecord*& last = site.last_tallies[transfer.direction == recording::Direction::kIn ? 1 : 0];
  if (last == nullptr || last->key != key) [[unlikely]] {
    last = FindTally(key);
    if (last == nullptr) return;
  }
  TallyRecord& tally = *last;
  AddTransfer(tally, transfer);
  if (std::exchange(call.is_counted, true)) return;
  if (call.is_open) open_record_->site = 0;
  ++tally.calls;
  tally.ticks += call.end_ticks - call.begin_ticks;
}

void ThreadCalls::CountOf(const CallState& call, std::uint32_t site_id,
                          const recording::Transfer& transfer) {
  const Entry entry(*this);
  if (!entry || (call.flags & recording::kWhilePaused) != 0) return;
  TallyRecord* tally = FindTally(KeyOf(site_id, recording::IsMpi(call.site->kind), transfer));
  if (tally != nullptr) AddTransfer(*tally, transfer);
}

void ThreadCalls::FlushPolls() {
  if (polls_.site != 0) WriteTraceEvent(*state_, trace_allowance_bytes_, polls_, nullptr);
  polls_.site = 0;
}

// Takes the run of polls into the call, if the call goes on with it.
void ThreadCalls::JoinPolls(CallState& call) {
  const std::uint64_t gap_ticks = call.begin_ticks - polls_.begin_ticks - polls_.ticks;
  if (gap_ticks >= kLongestPollGapTicks) interrupted_ticks_ += gap_ticks;
  if (polls_.site == call.site_id && interrupted_ticks_ <= polls_.ticks / kPollsPerInterruption) {
    call.flags |= recording::kPolled;
    call.polled_ticks = call.begin_ticks - polls_.begin_ticks;
    polls_.site = 0;
  } else {
    FlushPolls();
  }
}

[[gnu::noinline]] void ThreadCalls::Trace(CallState& call, const recording::Link* link,
                                          bool found_nothing) {
  const Entry entry(*this);
  if (!entry) return;
  if (polls_.site != 0) JoinPolls(call);
  const std::uint64_t begin_ticks = call.begin_ticks - call.polled_ticks;
  const recording::CallRecord record{begin_ticks, call.end_ticks - begin_ticks, call.site_id,
                                     call.flags};
  if (found_nothing) {
    if (call.polled_ticks == 0) interrupted_ticks_ = 0;
    polls_ = record;
    return;
  }
  call.flags |= recording::kContinues;
  WriteTraceEvent(*state_, trace_allowance_bytes_, record, link);
  state_->own_time.AddEstimated(kTraceEventNs);
}

void ThreadCalls::Link(CallState& call, const recording::Link& link) {
  Stamp(call);
  Trace(call, &link, /*found_nothing=*/false);
}

[[gnu::always_inline]] inline void ThreadCalls::Close(const CallState& call) {
  if (!call.is_open) return;
  open_record_->site = 0;
  open_site_ = nullptr;
}

[[gnu::always_inline]] inline void ThreadCalls::End(CallState& call, bool found_nothing) {
  if (!call.is_counted) Count(call, {});
  Close(call);
  state_->own_time.AddEstimated(kCallNs);
  if (!call.is_traced || (call.flags & (recording::kContinues | recording::kWhilePaused)) != 0) {
    return;
  }
  Trace(call, nullptr, found_nothing);
}

// A call that is still open was ended by a cancellation.
void ThreadCalls::CountOpenCall() {
  if (open_record_ == nullptr || open_record_->site == 0) return;
  TallyRecord* tally =
      FindTally(KeyOf(std::exchange(open_record_->site, 0), false, {open_record_->object}));
  if (tally == nullptr) return;
  ++tally->calls;
  tally->ticks += std::max(Ticks(), open_record_->since_ticks) - open_record_->since_ticks;
}

void ThreadCalls::Finish() {
  holder_ = 0;
  open_site_ = nullptr;
  CountOpenCall();
  FlushPolls();
  RingAccess ring(*state_);
  for (Tally& tally : tallies_) {
    TallyRecord record = *tally.record;
    if (!ring || record.calls + record.transfers == tally.written) continue;
    record.ends_thread = 1;
    ring.AwaitRoom(state_->patience_ns);
    if (ring.Write(record, {}, recording::RingWriter::Priority::kBulk)) {
      tally.written = record.calls + record.transfers;
    }
  }
}

void ThreadCalls::Forget() {
  holder_ = trace_allowance_bytes_ = polls_.site = 0;
  limit_is_noted_ = false;
  open_site_ = nullptr;
  open_record_ = nullptr;
  sites_.Clear();
  tallies_.Clear();
}

[[gnu::noinline]] void BeginCall(CallState& call, const recording::Operation& operation,
                                 const void* caller) {
  call.calls = nullptr;
  call.site_id = 0;
  call.is_traced = false;
  if (!IsSampling() || current_thread == nullptr) return;
  ThreadCalls* calls = current_thread->calls;
  if (calls == nullptr && (calls = ThreadCalls::Of(*current_thread)) == nullptr) return;
  const auto frame = reinterpret_cast<std::uintptr_t>(__builtin_dwarf_cfa());
  if (!calls->BeginAgain(call, operation, frame, caller))
    calls->Begin(call, operation, frame, caller);
}

void NameCallObject(CallState& call, std::int32_t object) {
  if (IsTimed(call)) call.calls->NameObject(call, object);
}

void StopCall(CallState& call) {
  if (IsTimed(call)) Stamp(call);
}

void CountTransfer(CallState& call, const recording::Transfer& transfer) {
  if (!IsTimed(call)) return;
  call.calls->Count(call, transfer);
  if (call.is_traced && recording::IsIo(call.site->kind) &&
      (call.flags & recording::kWhilePaused) == 0) {
    call.calls->Link(call, FileLink(transfer));
  }
}

void CountTransferOf(CallState& call, std::uint32_t site_id, const recording::Transfer& transfer) {
  if (IsTimed(call) && site_id != 0) call.calls->CountOf(call, site_id, transfer);
}

void LinkCall(CallState& call, const recording::Link& link) {
  if (call.is_traced && IsTimed(call)) call.calls->Link(call, link);
}

void EndCall(CallState& call) {
  if (IsTimed(call)) call.calls->End(call, /*found_nothing=*/false);
}

void EndCallWith(CallState& call, const recording::Transfer& transfer) {
  if (!IsTimed(call)) return;
  call.calls->Count(call, transfer);
  call.calls->End(call, /*found_nothing=*/false);
}

void EndPoll(CallState& call) {
  if (IsTimed(call)) call.calls->End(call, /*found_nothing=*/true);
}

void DropCall(CallState& call) {
  if (IsTimed(call)) call.calls->Close(call);
}

[[gnu::noinline]] bool IsInCall() {
  const ThreadState* state = current_thread;
  return state != nullptr && state->calls != nullptr &&
         state->calls->IsInCall(reinterpret_cast<std::uintptr_t>(__builtin_dwarf_cfa()));
}

bool IsTracing() { return IsSampling() && HasOpenTrace(); }

void MeasureTraceCost() {
  static constexpr recording::Operation kTrial{};
  constexpr int kRounds = 4;  // The first walks the stack, and any may be interrupted.
  recording::TraceCostRecord cost{UINT64_MAX, 16};
  for (int round = 0; round < kRounds; ++round) {
    const std::uint64_t began = Ticks();
    for (std::uint64_t i = 0; i < cost.calls; ++i) {
      Call call(kTrial);
      call.Link({});
      call.End();
    }
    cost.ticks = std::min(cost.ticks, Ticks() - began);
  }
  WriteRecord(cost.kType, {reinterpret_cast<const char*>(&cost), sizeof cost});
}

bool WriteRecord(recording::RecordType type, std::string_view body, std::string_view tail) {
  RingAccess ring = RingAccess::ForHook();
  if (!ring) return false;
  ring.AwaitRoom(ring.state().patience_ns);
  return ring.WriteBytes(type, body, tail, recording::RingWriter::Priority::kOrdinary);
}

}  // namespace stallprof::sampler
