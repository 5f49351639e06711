#include "sampler/process.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>

#include "sampler/calls.h"
#include "sampler/environment.h"
#include "sampler/files.h"
#include "sampler/hot.h"
#include "sampler/modules.h"
#include "sampler/next.h"
#include "sampler/papi_source.h"
#include "sampler/regions.h"
#include "sampler/signals.h"
#include "sampler/slots.h"
#include "sampler/stdio_hooks.h"
#include "sampler/system.h"
#include "sampler/thread.h"

namespace stallprof::sampler {
namespace {

constexpr bool kNotSampling = false;

// An earlier program under this launcher may have overwritten the segment.
bool HasSoundSources(const recording::SamplerConfig& config) {
  const auto is_sound = [&config](const recording::SourceConfig& source) {
    return source.size <= recording::kMaxGroupEvents &&
           source.first + source.size <= std::ssize(config.perf_events) &&
           (source.kind == recording::SourceConfig::kCpuTimer || source.trigger < source.size) &&
           source.counted <= source.size && source.group < recording::kMaxSources &&
           source.first_reading + 2U + source.counted <= recording::kMaxReadings;
  };
  const auto is_terminated = [](const recording::PapiEventConfig& event) {
    return event.name.back() == '\0' && event.component.back() == '\0';
  };
  return config.papi_event_count <= recording::kMaxPapiEvents &&
         std::ranges::all_of(config.papi_events, is_terminated) &&
         config.source_count <= recording::kMaxSources &&
         config.readings <= recording::kMaxReadings &&
         std::ranges::all_of(config.sources, is_sound);
}

bool AttachSegment(const SegmentName& name) {
  shmid_ds status{};
  if (Syscall(SYS_shmctl, name.id, IPC_STAT, &status) != 0 ||
      status.shm_segsz <= recording::kSegmentHeaderBytes) {
    return false;
  }
  std::byte* memory = AsMapping(Syscall(SYS_shmat, name.id, nullptr, 0));
  if (memory == nullptr) return false;
  // Rings are mapped one at a time, to stay small under `ulimit -v` and mlockall.
  Syscall(SYS_munmap, memory + recording::kSegmentHeaderBytes,
          status.shm_segsz - recording::kSegmentHeaderBytes);
  Syscall(SYS_madvise, memory, recording::kSegmentHeaderBytes, MADV_DONTDUMP);
  auto* segment = reinterpret_cast<recording::SegmentHeader*>(memory);
  const recording::SamplerConfig& config = process.config = segment->config;
  if (config.token != name.token || !HasSoundSources(config) ||
      config.ring_count > recording::kMaxRings || !std::has_single_bit(config.ring_bytes) ||
      recording::RingOffset(config, config.ring_count) != status.shm_segsz) {
    Syscall(SYS_munmap, memory, recording::kSegmentHeaderBytes);
    return false;
  }
  process.segment = segment;
  return true;
}

// Gives this image its serial. Returns the serial that it had, which after a fork is the parent's.
std::uint32_t Register() {
  struct stat pid_namespace {};
  process.visible_to_launcher =
      Syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/ns/pid", &pid_namespace, 0) == 0 &&
      pid_namespace.st_ino == process.config.pid_namespace;
  process.pid = static_cast<std::uint32_t>(Syscall(SYS_getpid));
  process.start_cpu_ns = ReadClock(CLOCK_PROCESS_CPUTIME_ID);
  const std::uint32_t inherited = process.serial;
  process.serial = process.segment->last_serial.fetch_add(1) + 1;
  *const_cast<volatile bool*>(process.sampling) = true;
  return inherited;
}

void StartFirstThread(std::uint32_t forked_from, StackBounds stack) {
  ThreadState* state = AcquireThreadState();
  if (state == nullptr) return;
  const recording::ProcessStartRecord start{Now(), process.pid,
                                            static_cast<std::uint32_t>(Syscall(SYS_getppid)),
                                            process.serial, forked_from};
  RingAccess(*state).Write(start);
  StartThread(*state, stack);
}

StackBounds MainStack() {
  constexpr std::uint64_t kLargestBytes = std::uint64_t{16} << 30;
  rlimit limit{};
  Syscall(SYS_prlimit64, 0, RLIMIT_STACK, nullptr, &limit);
  // The kernel leaves these bytes on the stack, above every frame.
  const std::uint64_t high = getauxval(AT_RANDOM);
  return {high - std::min<std::uint64_t>(limit.rlim_cur, kLargestBytes), high};
}

// Loading the library before, and unmapping it at the end, take about twice as long again.
void ChargeStartUp(std::uint64_t cpu_ns) {
  if (RingAccess ring = RingAccess::ForHook()) {
    ring.state().own_time.AddTimed(cpu_ns);
    ring.state().own_time.AddEstimated(2 * std::min<std::uint64_t>(cpu_ns, 1'000'000));
  }
}

[[gnu::constructor]] void OnLoad(int /*count*/, char** /*arguments*/, char** environment) {
  StartProcess(environment);
}

// Only sharpens the threads' totals, which samples keep up to date.
[[gnu::destructor]] void OnExit() { RecordAllThreadClocks(); }

}  // namespace

STALLPROF_HOT_DATA constinit Process process{.sampling = &kNotSampling};

bool IsUnknownChild() { return Syscall(SYS_getpid) != process.pid; }

void StartProcess(char** environment) {
  if (process.start_attempted) return;
  Next();
  const std::uint64_t began_cpu_ns = ReadClock(CLOCK_THREAD_CPUTIME_ID);
  const std::optional<SegmentName> name = AdoptEnvironment(environment);
  std::byte* flag_page = name && AttachSegment(*name) ? MapMemory(1) : nullptr;
  if (flag_page != nullptr && InstallHandler() && PrepareThreads()) {
    Syscall(SYS_madvise, flag_page, 1, MADV_WIPEONFORK);
    process.sampling = reinterpret_cast<bool*>(flag_page);
    FindPermanentModules();
    HookStdio();
    LoadPapi(environment);
    pthread_atfork(nullptr, nullptr, RestartInChild);
    StartFirstThread(Register(), MainStack());
    process.segment->last_arrival_ns.store(Now());
    if (IsTracing()) MeasureTraceCost();
    ChargeStartUp(ReadClock(CLOCK_THREAD_CPUTIME_ID) - began_cpu_ns);
  }
  process.start_attempted = true;
}

void RestartInChild() {
  if (process.sampling == &kNotSampling) return;
  ForgetParentPapi();
  const ParentThread parent = ForgetParentThreads();
  ForgetParentSlots();
  ForgetParentFiles();
  ReannounceModules();
  StartFirstThread(Register(), parent.stack);
  if (parent.regions == nullptr || current_thread == nullptr) return;
  if (Regions* regions = Regions::Of(*current_thread)) regions->Inherit(*parent.regions);
}

void StopForSandbox() {
  if (!IsSampling() || IsUnknownChild()) return;
  RecordAllThreadClocks();
  if (RingAccess ring = RingAccess::ForHook()) {
    ring.Write(recording::LossRecord{recording::LossRecord::kSandboxed, 0, 1});
  }
  process.config.track_heap = false;
  process.sampling = &kNotSampling;
  SilenceAllThreads();
}

void WakeLauncher() {
  std::atomic<std::uint32_t>& wake = process.segment->wake;
  if (wake.load(std::memory_order_relaxed) == 0 && wake.fetch_or(recording::kWokenByRing) == 0) {
    Syscall(SYS_futex, &wake, FUTEX_WAKE, 1);
  }
}

}  // namespace stallprof::sampler
