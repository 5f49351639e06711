// Times a call of the program's, and adds it to its thread's totals and trace.
//
//   Call call(kRead);
//   const long result = next_read(...);
//   call.Count({file, 0, Direction::kIn, result});
//   call.End();
//
// Any hook may do so, also in a signal handler of the program's; the sampler's handler may not.
// Nothing here changes errno, and a call that is left by a jump or a cancellation does no harm.
// Add-ons reach the same functions through a CallTable.
#pragma once

#include <cstdint>
#include <string_view>

#include "recording/call_records.h"

namespace stallprof::sampler {

struct Site;
class ThreadCalls;

// Lies on the stack of the hook.
struct CallState {
  ThreadCalls* calls;  // Null if the call is not timed; then all that follows does nothing.
  Site* site;
  std::uint64_t begin_ticks;
  std::uint64_t end_ticks;     // 0 until something is counted or linked.
  std::uint64_t polled_ticks;  // Before `begin_ticks`, for the trace.
  std::uint32_t serial;
  std::uint32_t site_id;
  std::uint32_t flags;  // TraceFlags.
  bool is_traced;
  bool is_counted;
  bool is_open;  // It is the thread's outermost call.
};

// `operation` is static. `caller` is the hook's return address.
void BeginCall(CallState& call, const recording::Operation& operation, const void* caller);
// For a call that may be in progress when the process ends.
void NameCallObject(CallState& call, std::int32_t object);
// Takes the call's end now, and not when something is first counted or linked.
void StopCall(CallState& call);
// The first transfer gets the call and its time.
void CountTransfer(CallState& call, const recording::Transfer& transfer);
// For a transfer that an earlier call started, perhaps in another thread.
void CountTransferOf(CallState& call, std::uint32_t site_id, const recording::Transfer& transfer);
void LinkCall(CallState& call, const recording::Link& link);
void EndCall(CallState& call);
// Counts a last transfer, which is not of a file, and ends the call.
void EndCallWith(CallState& call, const recording::Transfer& transfer);
// For a test or probe that found nothing. A trace joins a run of these into one event.
void EndPoll(CallState& call);
// As if it had not been timed.
void DropCall(CallState& call);

// Whether the calling thread is inside a timed call that is no scope.
bool IsInCall();
// Whether this launch has a trace that is not yet full.
bool IsTracing();

// At the start of a traced image. Its own calls are of kind kNone, which profiles leave out.
void MeasureTraceCost();

// Writes a record of the given type to the calling thread's stream. False if there is no room.
bool WriteRecord(recording::RecordType type, std::string_view body, std::string_view tail = {});

struct CallTable {
  static constexpr int kQuery = 0x53544343;  // For confstr, as in the C API.

  decltype(&BeginCall) begin;
  decltype(&CountTransfer) count;
  decltype(&CountTransferOf) count_of;
  decltype(&LinkCall) link;
  decltype(&EndCall) end;
  decltype(&EndCallWith) end_with;
  decltype(&EndPoll) end_poll;
  decltype(&IsInCall) is_in_call;
  decltype(&WriteRecord) write;
};

class Call {
 public:
  [[gnu::always_inline]] explicit Call(const recording::Operation& operation) {
    BeginCall(state_, operation, __builtin_return_address(0));
  }
  [[gnu::always_inline]] Call(const recording::Operation& operation, const void* caller) {
    BeginCall(state_, operation, caller);
  }

  explicit operator bool() const { return state_.calls != nullptr; }
  bool is_traced() const { return state_.is_traced; }
  std::uint32_t site_id() const { return state_.site_id; }  // 0 if it is not timed.

  void About(std::int32_t object) { NameCallObject(state_, object); }
  void Stop() { StopCall(state_); }
  void Count(const recording::Transfer& transfer) { CountTransfer(state_, transfer); }
  void Link(const recording::Link& link) { LinkCall(state_, link); }
  void End() { EndCall(state_); }
  void Drop() { DropCall(state_); }

 private:
  CallState state_;
};

}  // namespace stallprof::sampler
