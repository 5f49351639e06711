#include "collect/shared_segment.h"

#include <fmt/format.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

namespace stallprof::collect {
namespace {

// The segment is address space, not memory, except where the kernel never overcommits.
std::uint64_t LargestSegmentBytes() {
  int overcommit_mode = 0;
  std::ifstream("/proc/sys/vm/overcommit_memory") >> overcommit_mode;
  rlimit address_space{};
  getrlimit(RLIMIT_AS, &address_space);
  return std::min<std::uint64_t>(address_space.rlim_cur / 8,
                                 std::uint64_t{overcommit_mode == 2 ? 32U : 4096U} << 20);
}

}  // namespace

absl::StatusOr<std::unique_ptr<SharedSegment>> SharedSegment::Create(
    recording::SamplerConfig config) {
  constexpr std::uint32_t kFewestRings = 4;
  struct stat pid_namespace {};
  stat("/proc/self/ns/pid", &pid_namespace);
  config.pid_namespace = pid_namespace.st_ino;
  if (getrandom(&config.token, sizeof config.token, GRND_NONBLOCK) < 0) config.token = getpid();
  config.ring_count = static_cast<std::uint32_t>(std::clamp<std::uint64_t>(
      LargestSegmentBytes() / config.ring_bytes, kFewestRings, config.ring_count));

  int error = 0;
  for (; config.ring_count >= kFewestRings; config.ring_count /= 2) {
    const std::size_t bytes = recording::RingOffset(config, config.ring_count);
    const int id = shmget(IPC_PRIVATE, bytes, IPC_CREAT | SHM_NORESERVE | 0600);
    void* memory = id < 0 ? MAP_FAILED : shmat(id, nullptr, 0);
    error = errno;
    if (id >= 0) shmctl(id, IPC_RMID, nullptr);
    if (memory == MAP_FAILED) continue;
    madvise(memory, bytes, MADV_DONTDUMP);
    return std::unique_ptr<SharedSegment>(new SharedSegment(id, memory, config));
  }
  return absl::ResourceExhaustedError(
      fmt::format("cannot make shared memory for the samples: {}.\nCheck the System V limits with "
                  "`ipcs -l`, and `ulimit -v`.",
                  std::strerror(error)));
}

SharedSegment::SharedSegment(int id, void* memory, const recording::SamplerConfig& config)
    : id_(id), header_(static_cast<recording::SegmentHeader*>(memory)), config_(config) {
  header_->config = config;
}

SharedSegment::~SharedSegment() { shmdt(header_); }

recording::RingReader SharedSegment::Reader(std::size_t index) const {
  return {&header_->rings[index],
          reinterpret_cast<const std::byte*>(header_) + recording::RingOffset(config_, index),
          config_.ring_bytes};
}

std::string SharedSegment::Name() const { return fmt::format("{}:{}", id_, config_.token); }

bool SharedSegment::OthersAreAttached() const {
  shmid_ds status{};
  return shmctl(id_, IPC_STAT, &status) == 0 && status.shm_nattch > 1;
}

bool SharedSegment::Sleep(std::chrono::milliseconds longest) const {
  const timespec timeout{longest.count() / 1000, longest.count() % 1000 * 1'000'000};
  syscall(SYS_futex, &header_->wake, FUTEX_WAIT, 0, &timeout);
  return header_->wake.exchange(0) == recording::kWokenByRing;
}

}  // namespace stallprof::collect
