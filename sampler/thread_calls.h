// What the functions of calls.h keep for each thread state. Totals and sites pass on to the state's
// next thread, so that short threads cost no new walks and no room.
#pragma once

#include <bit>
#include <cstdint>

#include "sampler/calls.h"
#include "sampler/hash_index.h"
#include "sampler/sites.h"

namespace stallprof::sampler {

struct Tally {
  std::uint64_t hash;
  Tally* next;
  recording::TallyRecord* record;
  std::uint64_t written;  // Its calls and transfers when a thread last ended.
};

// Valid when all zero.
class ThreadCalls {
 public:
  // Null if the thread has none and there is no memory for them.
  static ThreadCalls* Of(ThreadState& state);

  // False if it takes Begin: the call is nested, or its path is not the last from that caller.
  bool BeginAgain(CallState& call, const recording::Operation& operation, std::uintptr_t frame,
                  const void* caller);
  void Begin(CallState& call, const recording::Operation& operation, std::uintptr_t frame,
             const void* caller);
  void NameObject(const CallState& call, std::int32_t object);
  void Count(CallState& call, const recording::Transfer& transfer);
  void CountOf(const CallState& call, std::uint32_t site_id, const recording::Transfer& transfer);
  void Link(CallState& call, const recording::Link& link);
  void End(CallState& call, bool found_nothing);
  void Close(const CallState& call);

  bool IsInCall(std::uintptr_t frame);

  // In spans.cc, for a span whose two ends are in different hooks. A query with no frame is
  // answered by its caller alone.
  Site* FindSite(const Sites::Query& query);
  void CountSpan(Site& site, std::uint32_t group, std::uint64_t calls, std::uint64_t ticks);
  void TraceSpan(const recording::CallRecord& record, const recording::Link* link);
  // Makes the thread's other calls nested ones, until Release. Only outside calls, and after
  // FindSite. The record is for the caller to fill in.
  recording::OpenCallRecord& Hold(const Site& site);
  void Release();
  recording::OpenCallRecord* ClaimOpenRecord(std::uint16_t scope);  // Null if there is no room.

  // When the thread ends.
  void Finish();
  // In the child of a fork, which must not write to its parent's boards.
  void Forget();

 private:
  static constexpr std::size_t kMostTallies = 16384;
  static constexpr std::size_t kMostDetailedTallies = 12288;
  static constexpr std::uintptr_t kHeld = 1;  // As `open_frame_`.

  class Entry;

  void Open(CallState& call, Site& site, std::uintptr_t frame, bool is_nested);
  bool IsOnOwnStack(std::uintptr_t frame) const;
  recording::TallyRecord* FindTally(recording::TallyRecord::Key key);
  recording::TallyRecord* AddTally(const recording::TallyRecord::Key& key, std::uint64_t hash);
  [[gnu::always_inline]] recording::TallyRecord::Key KeyOf(
      std::uint32_t site_id, bool is_mpi, const recording::Transfer& transfer) const {
    const bool has_size = is_mpi && transfer.bytes != 0;
    return {site_id,
            transfer.object,
            transfer.group,
            transfer.direction,
            static_cast<std::uint8_t>(has_size ? std::bit_width(transfer.bytes - 1) + 1 : 0),
            stream_};
  }
  void Trace(CallState& call, const recording::Link* link, bool found_nothing);
  void JoinPolls(CallState& call);
  void FlushPolls();
  void CountOpenCall();

  ThreadState* state_;
  volatile std::uintptr_t holder_;  // The address of the Entry that is at work, or 0.
  std::uint16_t stream_;
  bool limit_is_noted_;

  const Site* open_site_;  // Of the outermost call that is no scope.
  std::uintptr_t open_frame_;
  recording::OpenCallRecord* open_record_;

  recording::CallRecord polls_;      // The run that is not yet in the trace, if its site is not 0.
  std::uint64_t interrupted_ticks_;  // Of its long gaps.
  std::uint64_t trace_allowance_bytes_;

  Sites sites_;
  HashIndex<Tally, kMostTallies> tallies_;
};

}  // namespace stallprof::sampler
