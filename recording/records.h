// The records that rings carry and recordings store. docs/recordings.md describes the format.
//
// These layouts are stored on users' disks: add a record type or a flag, but never move a field.
// Every record is little-endian and a multiple of 8 bytes. Times are CLOCK_MONOTONIC.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace stallprof::recording {

enum class RecordType : std::uint32_t {
  kStream = 1,
  kProcessStart = 2,
  kThreadStart = 3,
  kThreadClock = 4,
  kModule = 5,
  kSample = 6,
  kAllocation = 7,
  kRelease = 8,
  kFileMapping = 9,
  kLoss = 10,
  kProcessEnd = 11,
  kLaunch = 12,   // JSON text: see launch.h.
  kOutcome = 13,  // Likewise.
  kCounts = 14,
  kRegionMark = 15,
  kDataName = 16,
  kValue = 17,
  kRegion = 18,
  kPaused = 19,
  kThreadStorage = 20,
  kClock = 21,  // From here on, see call_records.h.
  kQueue = 22,
  kSite = 23,
  kObject = 24,
  kTally = 25,
  kOpenCall = 26,
  kCall = 27,
  kWorld = 28,
  kTopology = 29,
  kTraceCost = 30,
  kLoad = 31,
  kCaller = 32,  // From here on, see exact_counts.h.
  kData = 33,
  kExactCounts = 34,
};

struct RecordHeader {
  RecordType type;
  std::uint32_t bytes;  // Of the whole record, with this header.
};

constexpr std::size_t PadToWord(std::size_t bytes) { return (bytes + 7) & ~std::size_t{7}; }

// A place in the code: a module's id in the top 16 bits, and below them an address as the module's
// ELF file numbers it. Module 0 is code with no file, at its address in memory. A caller's frame
// lies inside its call instruction, so every frame can be looked up as it is.
using Frame = std::uint64_t;

constexpr Frame MakeFrame(std::uint32_t module, std::uint64_t address) {
  return (std::uint64_t{module} << 48) | (address & ((std::uint64_t{1} << 48) - 1));
}
constexpr std::uint32_t FrameModule(Frame frame) { return static_cast<std::uint32_t>(frame >> 48); }
constexpr std::uint64_t FrameAddress(Frame frame) { return MakeFrame(0, frame); }

// Stands for the middle of a call path that is longer than kMaxFrames.
constexpr Frame kOmittedFrames = ~Frame{0};
constexpr std::size_t kMaxFrames = 4096;

// A call path, as a change to the one before it in its stream: that path's `kept` outermost frames
// stay, and `added` frames, innermost first, end the record.
struct PathDelta {
  std::uint16_t kept;
  std::uint16_t added;
  std::uint32_t complete;  // 1 if the walk reached the thread's first frame.
};

// The records that follow, up to the next StreamRecord, came in order from this ring.
struct StreamRecord {
  static constexpr RecordType kType = RecordType::kStream;
  std::uint64_t id;
};

struct ProcessStartRecord {
  static constexpr RecordType kType = RecordType::kProcessStart;
  std::uint64_t time_ns;
  std::uint32_t pid;
  std::uint32_t parent_pid;
  std::uint32_t serial;       // Numbers the program images of one launch, from 1.
  std::uint32_t forked_from;  // The serial of the image whose memory it inherited, or 0.
};

struct CpuClocks {
  std::uint64_t total_ns;  // Exact.
  std::uint64_t user_tick_ns;
  std::uint64_t kernel_tick_ns;
};

// The stream belongs to this thread until its next ThreadStartRecord.
struct ThreadStartRecord {
  static constexpr RecordType kType = RecordType::kThreadStart;
  std::uint64_t time_ns;
  std::uint64_t tid;
  std::uint64_t stack_low;
  std::uint64_t stack_high;
  CpuClocks clocks;  // Not zero after an exec.
};

// One module's thread-local variables.
struct ThreadBlock {
  std::uint64_t module;
  std::int64_t offset;  // From the thread pointer.
  std::uint64_t bytes;
};

// Follows a ThreadStartRecord, and is followed by a ThreadBlock for each module that has one from
// the start.
struct ThreadStorageRecord {
  static constexpr RecordType kType = RecordType::kThreadStorage;
  std::uint64_t thread_pointer;
};

struct ThreadClockRecord {
  static constexpr RecordType kType = RecordType::kThreadClock;
  std::uint64_t time_ns;
  std::uint32_t tid;
  std::uint32_t ended;
  CpuClocks clocks;
  std::uint64_t sampler_ns;   // Spent in the handler and in tracking blocks, so far.
  std::array<char, 16> name;  // Empty if another thread wrote the record.
  // Of delivering signals and passing through hooks, so far. Older records end before it.
  std::uint64_t estimated_ns;
};

// How long a thread has been paused, so far. Follows its ThreadClockRecord, if it ever was.
struct PausedRecord {
  static constexpr RecordType kType = RecordType::kPaused;
  std::uint64_t tid;
  std::uint64_t wall_ns;
  std::uint64_t cpu_ns;  // As the first group of counters saw it.
};

// Followed by the file's path, padded with zeros.
struct ModuleRecord {
  static constexpr RecordType kType = RecordType::kModule;
  enum Role : std::uint16_t { kLibrary = 0, kProgram = 1, kLoader = 2, kVdso = 3, kSampler = 4 };
  std::uint64_t time_ns;
  std::uint32_t id;
  Role role;
  std::uint16_t build_id_bytes;
  std::uint64_t bias;  // Address in memory minus address in the file.
  std::uint64_t start;
  std::uint64_t end;
  std::uint64_t file_bytes;  // With modified_ns, identifies a file that has no build ID.
  std::uint64_t modified_ns;
  std::array<std::uint8_t, 32> build_id;
};

// What the event itself said about the access, as perf_event gives it.
struct MemoryAccess {
  std::uint64_t address;
  std::uint64_t latency;
  std::uint64_t data_source;
};

// The low 64 bits of each vector register, which hold an index of any gather or scatter.
using FirstLanes = std::array<std::uint64_t, 32>;

// x86-64 general registers in encoding order: rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8 to r15.
struct RegistersX86 {
  std::array<std::uint64_t, 16> general;
  std::uint64_t flags;
};

// x0 to x30 and sp, and the condition flags as PSTATE has them.
struct RegistersArm {
  std::array<std::uint64_t, 32> general;
  std::uint64_t flags;
};

// A call in progress that has at least kLargeFrameBytes of the stack.
struct LargeFrame {
  Frame frame;
  std::uint64_t stack_pointer;
  std::uint64_t frame_pointer;  // 0 if it is not known.
  std::uint64_t end;            // The caller's stack pointer.
};

constexpr std::uint64_t kLargeFrameBytes = std::uint64_t{16} * 1024;
constexpr std::size_t kMaxLargeFrames = 8;

// The event of a sample that only says where the counts before it were taken.
constexpr std::uint16_t kNoEvent = 0xffff;

// Followed by a MemoryAccess, FirstLanes, registers, and a word that counts LargeFrames with those,
// each if its flag is set; and then by frames.
struct SampleRecord {
  static constexpr RecordType kType = RecordType::kSample;
  enum Flag : std::uint16_t {
    kInKernel = 1,
    kHasAccess = 2,
    kHasRegistersX86 = 4,
    // The leaf is the event's own instruction, and the frame above it is where the thread had got
    // to when its stack was walked: often in the same function.
    kSkidded = 8,
    kHasRegistersArm = 16,
    kHasLargeFrames = 32,
    kHasFirstLanes = 64,
  };
  std::uint64_t time_ns;
  std::uint64_t weight;  // Nanoseconds or events.
  std::uint32_t cpu;
  std::uint16_t event;  // Index into the launch's events.
  std::uint16_t flags;
  PathDelta path;
};

// What one of the launch's groups counted since its last CountsRecord in this thread, up to the
// stream's next sample. Followed by a word for each counter.
struct CountsRecord {
  static constexpr RecordType kType = RecordType::kCounts;
  std::uint64_t group;
  std::uint64_t enabled_ns;  // The CPU time that passed.
  std::uint64_t running_ns;  // The part of it in which the group had the counters.
};

// The stream's next samples, until its thread ends, are in this region; 0 is none.
struct RegionMarkRecord {
  static constexpr RecordType kType = RecordType::kRegionMark;
  std::uint64_t region;
};

// One thread's totals, so far, for a region under one parent. It replaces earlier records with its
// id. Followed by `readings` words, and then the name, padded with zeros. The words are those of
// each group of the launch in turn: enabled time, running time, and each counter.
struct RegionRecord {
  static constexpr RecordType kType = RecordType::kRegion;
  std::uint32_t id;      // From 1, within the image.
  std::uint32_t parent;  // A smaller id, or 0.
  std::uint32_t tid;
  std::uint32_t readings;
  std::uint64_t thread_start_ns;
  std::uint64_t count;
  std::uint64_t wall_ns;  // Of the visits that have ended.
  std::uint64_t cpu_ns;
  std::uint64_t open_since_ns;  // Of the visit that has not, or 0.
  std::uint64_t open_since_cpu_ns;
  std::uint64_t cut_short;   // Visits that were ended by the end of an outer region or the thread.
  std::uint64_t stray_ends;  // Ends that had no beginning.
};

// Followed by a bucket's name, padded with zeros. With none, the range loses its name.
struct DataNameRecord {
  static constexpr RecordType kType = RecordType::kDataName;
  std::uint64_t time_ns;
  std::uint64_t address;
  std::uint64_t bytes;
};

// Followed by its name, padded with zeros.
struct ValueRecord {
  static constexpr RecordType kType = RecordType::kValue;
  std::uint64_t time_ns;
  double value;
};

// Heap blocks are tracked more densely where the heap first reaches a region of this size.
constexpr std::uint64_t kHeapRegionBytes = std::uint64_t{32} * 1024;

// A tracked block. Its chance of being tracked was (1 - exp(-bytes / 2^mean_log2)) / thinning,
// where the first factor is 1 if mean_log2 is 0. Followed by frames.
struct AllocationRecord {
  static constexpr RecordType kType = RecordType::kAllocation;
  enum Flag : std::uint16_t { kAnonymousMapping = 1, kInFreshRegion = 2 };
  std::uint64_t time_ns;
  std::uint64_t address;
  std::uint64_t bytes;
  std::uint32_t thinning;
  std::uint16_t mean_log2;
  std::uint16_t flags;
  PathDelta path;
};

struct ReleaseRecord {
  static constexpr RecordType kType = RecordType::kRelease;
  std::uint64_t time_ns;
  std::uint64_t address;
  std::uint64_t unmapped_bytes;  // 0 for a block given back to the allocator.
};

// Followed by the file's path, padded with zeros.
struct FileMappingRecord {
  static constexpr RecordType kType = RecordType::kFileMapping;
  std::uint64_t time_ns;
  std::uint64_t address;
  std::uint64_t bytes;
};

enum class PapiFailure : std::uint32_t {
  kNone = 0,
  kNotLoaded = 1,
  kNotStarted = 2,
  kClosed = 3,  // The program closed the descriptor of an event that is read.
  kUnreadable = 4,
  kGaveUp = 5,  // PAPI tried to end the process, or a fork left it in the middle of a change.
};

struct LossRecord {
  static constexpr RecordType kType = RecordType::kLoss;
  enum Cause : std::uint32_t {
    kSamples = 1,       // A ring or a kernel buffer was full.
    kHeapRecords = 2,   // A ring was full.
    kThrottled = 3,     // The kernel held an event back for firing too often.
    kSourceFailed = 4,  // A thread could not open a source, because of `error`.
    kSignalTaken = 5,   // A thread stopped sampling while the program's own SIGURG was pending.
    kRingDamaged = 6,   // The program overwrote a ring.
    kSandboxed = 7,     // Sampling stopped because the process installed a seccomp filter.
    kMultiplexed = 8,   // A sampled event took turns with others, and its weights were scaled.
    kRegionLimit = 9,   // A thread had too many regions, or too deep.
    kAnnotations = 10,  // Names of data, or values, for which a ring had no room.
    kRegionsUncounted = 11,  // A thread could not keep its counters open, because of `error`.
    kTruncated = 12,         // An SPE buffer filled up, which ends its event.
    kPapiFailed = 13,        // A thread's papi:: events stopped; `error` is a PapiFailure.
    kCalls = 14,             // Timed calls for which there was no room.
    kSiteLimit = 15,         // A thread made calls by too many paths.
    kTallyLimit = 16,        // A thread had too many files, peers and sizes.
    kTraceFull = 17,
    kTraceOverrun = 18,  // The launcher did not keep up with the trace.
    kForeignMpi = 19,    // The program's MPI is not of the add-on's ABI.
    kOpenMpUnseen = 20,  // Its OpenMP runtime could not be followed.
  };
  Cause cause;
  std::uint32_t error;
  std::uint64_t count;
};

// The last record of a whole recording, from the launcher.
struct ProcessEndRecord {
  static constexpr RecordType kType = RecordType::kProcessEnd;
  std::uint64_t noticed_ns;
};

}  // namespace stallprof::recording
