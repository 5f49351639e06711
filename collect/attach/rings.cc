#include "collect/attach/rings.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <numeric>

#include "events/source.h"

namespace stallprof::collect::attach {
namespace {

// A sample takes its whole snapshot's room, however shallow the stack. The usual size holds a
// quarter of a second at the default rate, and the modest one is what any user may lock on each
// CPU.
constexpr std::size_t kFastBytes = std::size_t{16} << 20;
constexpr std::size_t kUsualBytes = std::size_t{4} << 20;
constexpr std::size_t kModestBytes = std::size_t{512} << 10;
constexpr std::size_t kLeastBytes = std::size_t{32} << 10;
constexpr std::size_t kMostTotalBytes = std::size_t{128} << 20;

std::vector<int> OnlineCpus() {
  std::string list;
  std::getline(std::ifstream("/sys/devices/system/cpu/online"), list);
  std::vector<int> cpus;
  for (const absl::string_view range : absl::StrSplit(list, ',')) {
    const std::vector<absl::string_view> ends = absl::StrSplit(range, '-');
    int cpu = 0;
    int last = 0;
    if (!absl::SimpleAtoi(ends.front(), &cpu) || !absl::SimpleAtoi(ends.back(), &last)) continue;
    while (cpu <= last) cpus.push_back(cpu++);
  }
  if (cpus.empty()) {
    cpus.resize(sysconf(_SC_NPROCESSORS_ONLN));
    std::iota(cpus.begin(), cpus.end(), 0);
  }
  return cpus;
}

}  // namespace

int OpenPerfEvent(const perf_event_attr& event, int tid, int cpu, int leader, unsigned long flags) {
  return static_cast<int>(
      syscall(SYS_perf_event_open, &event, tid, cpu, leader, flags | PERF_FLAG_FD_CLOEXEC));
}

perf_event_attr IdleEvent() {
  perf_event_attr idle =
      events::ForCounting({.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY});
  idle.disabled = 1;
  return idle;
}

int Rings::OpenAll(const std::vector<int>& cpus) {
  perf_event_attr owner = IdleEvent();
  owner.watermark = 1;
  owner.wakeup_watermark = static_cast<std::uint32_t>(bytes_ / 4);
  for (const int cpu : cpus) {
    Ring& ring = rings_.emplace_back(Ring{cpu, OpenPerfEvent(owner, 0, cpu), MAP_FAILED});
    if (ring.descriptor < 0) return errno;
    ring.memory =
        mmap(nullptr, page_bytes_ + bytes_, PROT_READ | PROT_WRITE, MAP_SHARED, ring.descriptor, 0);
    if (ring.memory == MAP_FAILED) return errno;
  }
  return 0;
}

absl::Status Rings::Open(bool is_fast) {
  return OpenUpTo(is_fast ? kFastBytes : kUsualBytes,
                  std::max(kMostTotalBytes, kModestBytes * OnlineCpus().size()));
}

absl::Status Rings::OpenUpTo(std::size_t bytes, std::size_t total_bytes) {
  const std::vector<int> cpus = OnlineCpus();
  page_bytes_ = sysconf(_SC_PAGESIZE);
  bytes_ = bytes;
  while (bytes_ > std::max(kLeastBytes, page_bytes_) && bytes_ * cpus.size() > total_bytes)
    bytes_ /= 2;
  int error = 0;
  for (; bytes_ >= std::max(kLeastBytes, page_bytes_); bytes_ /= 2) {
    error = OpenAll(cpus);
    if (error == 0) return absl::OkStatus();
    Close();
    is_limited_ = true;
  }
  return absl::ResourceExhaustedError(fmt::format(
      "a buffer for each of {} CPUs could not be locked in memory ({}).\nRaise `ulimit -l` and "
      "`ulimit -n`, or end this user's other profilers.",
      cpus.size(), std::strerror(error)));
}

void Rings::Close() {
  for (const Ring& ring : rings_) {
    if (ring.memory != MAP_FAILED) munmap(ring.memory, page_bytes_ + bytes_);
    if (ring.descriptor >= 0) close(ring.descriptor);
  }
  rings_.clear();
}

// A record has at most 64 KiB. These sizes fall a little short of a power of two, so that a ring
// that is full of samples still has room for mappings and forks.
std::uint32_t Rings::snapshot_bytes() const {
  return static_cast<std::uint32_t>(std::min<std::size_t>(bytes_ / 4, 65'536) / 1024 * 1000) -
         (bytes_ < kModestBytes / 2 ? 1000 : 0);
}

void Rings::Sleep(std::chrono::nanoseconds longest, std::span<const int> others) const {
  std::vector<pollfd> awaited;
  awaited.reserve(rings_.size() + others.size());
  for (const Ring& ring : rings_) awaited.push_back({ring.descriptor, POLLIN, 0});
  for (const int descriptor : others) awaited.push_back({descriptor, POLLIN, 0});
  poll(awaited.data(), awaited.size(),
       static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(longest).count()));
}

void Rings::Empty(absl::FunctionRef<void(const perf_event_header&, events::Words)> visit) {
  for (const Ring& ring : rings_) {
    auto& control = *static_cast<perf_event_mmap_page*>(ring.memory);
    const events::Words words(static_cast<std::uint64_t*>(ring.memory) + page_bytes_ / 8,
                              bytes_ / 8);
    const std::uint64_t head = std::atomic_ref(control.data_head).load(std::memory_order_acquire);
    for (std::uint64_t tail = control.data_tail; tail < head;) {
      const std::size_t at = tail / 8 % words.size();
      perf_event_header header{};
      std::memcpy(&header, &words[at], sizeof header);
      if (header.size < sizeof header) break;
      const std::size_t length = header.size / 8 - 1;
      events::Words body = words.subspan(at + 1, std::min(length, words.size() - at - 1));
      if (body.size() < length) {
        const events::Words rest = words.first(length - body.size());
        unwrapped_.assign(body.begin(), body.end());
        unwrapped_.insert(unwrapped_.end(), rest.begin(), rest.end());
        body = unwrapped_;
      }
      visit(header, body);
      tail += header.size;
    }
    std::atomic_ref(control.data_tail).store(head, std::memory_order_release);
  }
}

}  // namespace stallprof::collect::attach
