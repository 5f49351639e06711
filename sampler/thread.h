// What the sampler keeps for each thread, and the one way to write to a thread's ring.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <string_view>

#include "recording/ring.h"
#include "recording/segment.h"
#include "sampler/block_sampler.h"
#include "sampler/call_path.h"
#include "sampler/cpu_timer.h"
#include "sampler/hot.h"
#include "sampler/own_time.h"
#include "sampler/perf_source.h"
#include "sampler/process.h"

namespace stallprof::sampler {

class OpenMpThread;
class Regions;
class ThreadCalls;

// Lives in zeroed memory of its own, above the thread's signal stack and the handler's stack. When
// its thread ends it passes, with its ring, to a later thread.
struct alignas(64) ThreadState {
  // Generous, because it also serves handlers of the program that ask for SA_ONSTACK and set no
  // stack.
  static constexpr std::size_t kSignalStackBytes = std::size_t{256} * 1024;
  static constexpr std::size_t kHandlerStackBytes = std::size_t{16} * 1024;

  std::size_t index;
  std::uint32_t ring_serial;  // The image that claimed `ring`.
  recording::RingWriter ring;
  volatile std::uintptr_t holder;  // The address of the RingAccess that has the ring, or 0.

  std::atomic<std::uint32_t> tid;  // 0 while no thread is being sampled.
  std::uint64_t start_ns;
  StackBounds stack;
  OwnTime own_time;
  std::uint64_t clock_recorded_ns;
  std::uint64_t paused_before_ns;  // The PauseSwitch's total when the thread started.
  std::uint64_t paused_cpu_ns;
  int destructor_rounds;

  CpuTimer timer;
  bool sources_parked;
  bool keeps_descriptors;
  std::byte* papi_stack_top;    // Null until a thread here has called PAPI.
  Regions* regions;             // Null until a thread here has used one.
  std::uint32_t marked_region;  // The last that the ring was told of.
  ThreadCalls* calls;           // Null until a thread here has made a timed call.
  OpenMpThread* openmp;         // Likewise, until one has used OpenMP.
  std::uint64_t start_ticks;

  PathRecorder path;  // A sample reads little past the start of this.

  BlockSampler blocks;
  std::uint64_t earned_at_ns;  // When, and at what CPU time, the budgets were last filled.
  std::uint64_t earned_cpu_ns;
  std::uint64_t patience_ns;  // What is left, of all the waits for room in the ring.

  // Handed from pthread_create to the new thread.
  void* (*routine)(void*);
  void* argument;
  std::size_t stack_bytes;
  std::uint8_t proxy_meaning;
  std::atomic<std::uint32_t> starts;  // A futex; counts the threads that have started here.

  std::array<std::uint64_t, recording::kMaxSources> group_enabled_ns;  // As far as reported.
  std::array<PerfSource, recording::kMaxSources> perf_sources;

  // A guess at the state of the thread that a signal came to, with no wait for its thread-locals.
  static const ThreadState* Above(const stack_t& signal_stack) {
    return reinterpret_cast<const ThreadState*>(
        reinterpret_cast<std::uintptr_t>(signal_stack.ss_sp) + kSignalStackBytes +
        kHandlerStackBytes);
  }

  // What a timer sample will touch. The first reads nothing, so `state` may be wrong.
  [[gnu::always_inline]] static void PrefetchStart(const ThreadState* state) {
    Prefetch(state, offsetof(ThreadState, path) + 384);
    PathRecorder::PrefetchPaths(&state->path);
  }
  [[gnu::always_inline]] void PrefetchRest() const {
    Prefetch(&ring.control());
    Prefetch(ring.next(), 256);
  }

  // Frees the ring if its holder is gone, which it is if it lies below a stack pointer at `sp` or
  // has been overwritten: a signal handler of the program can jump out of a hook.
  void TakeBackRing(std::uintptr_t sp);

  void* handler_stack_top() { return this; }
  stack_t signal_stack();
};

inline std::span<PerfSource> PerfSourcesOf(ThreadState& state) {
  return {state.perf_sources.data(), process.has_perf_sources ? process.config.source_count : 0};
}

// Null in a thread that is not being sampled.
extern constinit thread_local ThreadState* current_thread __attribute__((visibility("hidden")));

// Proof that the holder is the only writer of a ring. A hook and the handler share their thread's
// ring, and whichever comes second gets none: test the access before using it.
class RingAccess {
 public:
  explicit RingAccess(ThreadState& state) : RingAccess(&state, false) {}
  // The calling thread's ring, or a spare one if the sampler does not know the thread.
  static RingAccess ForHook();
  ~RingAccess();
  RingAccess(const RingAccess&) = delete;
  RingAccess& operator=(const RingAccess&) = delete;

  explicit operator bool() const { return state_ != nullptr; }
  ThreadState& state() const { return *state_; }

  // False if the ring is full.
  template <typename Record>
  bool Write(
      const Record& record, std::string_view text = {},
      recording::RingWriter::Priority priority = recording::RingWriter::Priority::kEssential) {
    return WriteBytes(Record::kType, {reinterpret_cast<const char*>(&record), sizeof record}, text,
                      priority);
  }

  // `body` is whole words.
  bool WriteBytes(recording::RecordType type, std::string_view body, std::string_view text,
                  recording::RingWriter::Priority priority) {
    const std::size_t padded = recording::PadToWord(text.size());
    if (!state_->ring.Begin(type, body.size() + padded, priority)) return false;
    state_->ring.Append(body.data(), body.size());
    for (std::size_t at = 0; at < padded; at += 8) {
      std::array<char, 8> word{};
      std::memcpy(word.data(), text.data() + at, std::min(word.size(), text.size() - at));
      state_->ring.Append(word.data(), word.size());
    }
    Commit();
    return true;
  }

  // For records that can come in floods.
  template <typename Record>
  bool WriteWords(const Record& record, const void* words, std::size_t bytes) {
    if (!state_->ring.Begin(record, bytes, recording::RingWriter::Priority::kBulk)) return false;
    state_->ring.Append(words, bytes);
    Commit();
    return true;
  }

  // Writes `record`, then `extra`, then the path that the state's PathRecorder holds.
  template <typename Record>
  bool WriteWithPath(Record record, std::span<const std::uint64_t> extra = {}) {
    PathRecorder& path = state_->path;
    record.path = path.Delta();
    const std::span<const recording::Frame> frames = path.Added(record.path);
    if (!state_->ring.Begin(record, extra.size_bytes() + frames.size_bytes(),
                            recording::RingWriter::Priority::kOrdinary)) {
      return false;
    }
    state_->ring.Append(extra.data(), extra.size_bytes());
    state_->ring.Append(frames.data(), frames.size_bytes());
    path.Commit();
    Commit();
    return true;
  }

  // For a hook, which can write faster than a launcher on a busy core reads. Sleeps while the ring
  // is crowded, and takes that time off `patience_ns`.
  void AwaitRoom(std::uint64_t& patience_ns);

  void CountLostSamples(std::uint64_t count) { state_->ring.control().lost_samples += count; }
  void CountLostHeapRecord() { ++state_->ring.control().lost_heap_records; }
  void CountLostAnnotation() { ++state_->ring.control().lost_annotations; }

 private:
  friend ThreadState;

  RingAccess(ThreadState* state, bool borrowed);

  void Commit() {
    if (state_->ring.Commit()) WakeLauncher();
  }

  ThreadState* state_;
  bool borrowed_;
};

// From a hook, if there is room.
void RecordLoss(recording::LossRecord::Cause cause);

// Called once, at start-up.
bool PrepareThreads();

// One of the segment's rings, claimed for this image and mapped; all null if there are no more.
struct SharedRing {
  recording::RingControl* control;
  std::byte* data;
};

SharedRing ClaimSharedRing();

// A state with a ring, or null if there are no more.
ThreadState* AcquireThreadState();
void ReleaseThreadState(ThreadState& state);

// Samples the calling thread until it ends.
void StartThread(ThreadState& state, StackBounds stack);

// For the calling thread. Safe in the handler.
void StartSources(ThreadState& state);
// A perf source, at the period that it had unless another is given.
void RestartSource(RingAccess& ring, std::size_t index, std::uint64_t period = 0);
void StopSources(ThreadState& state);
void RecordOwnClock(RingAccess& ring, std::uint64_t now_ns, bool ended);

// Before an exit or an exec, which end the other threads without notice.
void RecordAllThreadClocks();

// Stops the calling thread's sources and every thread's timer. The perf events of other threads go
// on, since their handlers may be reading them.
void SilenceAllThreads();

// What the child of a fork knows of its one thread.
struct ParentThread {
  StackBounds stack;
  const Regions* regions;  // Null if it is in none.
};

ParentThread ForgetParentThreads();

}  // namespace stallprof::sampler
