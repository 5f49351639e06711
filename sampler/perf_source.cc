#include "sampler/perf_source.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "sampler/process.h"
#include "sampler/signals.h"
#include "sampler/system.h"

namespace stallprof::sampler {
namespace {

using recording::SourceConfig;

// For what comes between two timer samples. Others drain each sample as it comes, and need a page.
constexpr std::size_t kPolledBytes = std::size_t{64} * 1024;

std::size_t page_bytes = 0;
bool has_counter_signals = false;

const perf_event_attr& MemberOf(const SourceConfig& config, std::size_t member) {
  return process.config.perf_events[config.first + member];
}

// A frequency as a period in nanoseconds, and the other way round.
std::uint64_t Inverse(std::uint64_t value) {
  return std::max<std::uint64_t>(1'000'000'000 / std::max<std::uint64_t>(value, 1), 1);
}

std::uint64_t FirstPeriod(const SourceConfig& config) {
  return config.period != 0 ? config.period : Inverse(MemberOf(config, config.trigger).sample_freq);
}

bool HasAux(const SourceConfig& config) {
  return config.kind == SourceConfig::kSpe || config.kind == SourceConfig::kNeoverseSpe;
}

long MapEvent(long descriptor, std::size_t bytes, std::size_t offset) {
  return Syscall(SYS_mmap, nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, offset);
}

bool IsPerfEvent(long descriptor) {
  std::uint64_t id = 0;
  return Syscall(SYS_ioctl, descriptor, PERF_EVENT_IOC_ID, &id) == 0;
}

// The kernel gives the lowest free number, which another thread may be about to dup2 onto. So the
// event moves to `lowest` or above at once, if there is room, and neither number is used or closed
// unless it is still an event. Returns minus an errno value on failure.
long OpenAside(const perf_event_attr& attributes, long leader, long lowest) {
  for (int attempt = 0; attempt < 3; ++attempt) {
    const long low = Syscall(SYS_perf_event_open, &attributes, 0, -1, leader, PERF_FLAG_FD_CLOEXEC);
    if (low < 0) return low;
    if (!IsPerfEvent(low)) continue;
    const long high = Syscall(SYS_fcntl, low, F_DUPFD_CLOEXEC, lowest);
    const bool is_still_ours = IsPerfEvent(low);
    if (high < 0 && is_still_ours) return low;
    if (is_still_ours) Syscall(SYS_close, low);
    if (high >= 0 && IsPerfEvent(high)) return high;
    if (high >= 0) Syscall(SYS_close, high);
  }
  return -EBADF;
}

void SignalThread(long descriptor, std::uint32_t tid) {
  const f_owner_ex owner{F_OWNER_TID, static_cast<pid_t>(tid)};
  Syscall(SYS_fcntl, descriptor, F_SETOWN_EX, &owner);
  Syscall(SYS_fcntl, descriptor, F_SETSIG, kSampleSignal);
  Syscall(SYS_fcntl, descriptor, F_SETFL, O_ASYNC);
}

// Brings `last` up to `counts`, and returns the difference.
Reading Advance(Reading& last, const events::PerfCounts& counts) {
  Reading change{};
  for (std::size_t i = 0; i < std::min(2 + counts.size, last.size()); ++i) {
    const std::uint64_t total =
        i == 0 ? counts.enabled_ns : (i == 1 ? counts.running_ns : counts.Value(i - 2));
    // Top-down counts are fractions of a total, with 8 bits, and can step back.
    change[i] = std::max(total, last[i]) - last[i];
    last[i] += change[i];
  }
  return change;
}

}  // namespace

void PreparePerfSources() {
  page_bytes = getauxval(AT_PAGESZ);
  for (std::size_t i = 0; i < process.config.source_count; ++i) {
    const SourceConfig& config = process.config.sources[i];
    if (config.kind == SourceConfig::kCpuTimer) continue;
    process.has_perf_sources = true;
    has_counter_signals |=
        !config.is_polled && MemberOf(config, config.trigger).type != PERF_TYPE_SOFTWARE;
  }
}

bool HasCounterSignals() { return has_counter_signals; }

int PerfSource::MapBuffers(long descriptor, std::size_t pages) {
  const long mapping = MapEvent(descriptor, (1 + pages) * page_bytes, 0);
  page_ = reinterpret_cast<perf_event_mmap_page*>(AsMapping(mapping));
  data_bytes_ = pages * page_bytes;
  return page_ != nullptr ? 0 : static_cast<int>(-mapping);
}

int PerfSource::MapMember(long descriptor, std::size_t member) {
  const long mapping = MapEvent(descriptor, page_bytes, 0);
  other_pages_[member] = AsMapping(mapping);
  return other_pages_[member] != nullptr ? 0 : static_cast<int>(-mapping);
}

// These pages count against a small limit for each user, so a refusal is tried again with fewer.
int PerfSource::MapTrigger(long descriptor, const SourceConfig& config) {
  const std::size_t most_pages = std::max<std::size_t>(kPolledBytes / page_bytes, 4);
  int error = EPERM;
  for (std::size_t pages = config.is_polled && !HasAux(config) ? most_pages : 1;
       pages > 0 && error == EPERM; pages /= 2) {
    error = MapBuffers(descriptor, pages);
  }
  if (error != 0 || !HasAux(config)) return error;
  for (aux_bytes_ = most_pages * page_bytes;; aux_bytes_ /= 2) {
    page_->aux_offset = page_bytes + data_bytes_;
    page_->aux_size = aux_bytes_;
    const long mapping = MapEvent(descriptor, aux_bytes_, page_bytes + data_bytes_);
    aux_ = reinterpret_cast<std::uint8_t*>(AsMapping(mapping));
    if (aux_ != nullptr) return 0;
    if (aux_bytes_ == 2 * page_bytes) return static_cast<int>(-mapping);
  }
}

int PerfSource::Start(const SourceConfig& config, std::uint32_t tid, bool keep_descriptor,
                      std::uint64_t period) {
  *this = {};
  period_ = period != 0 ? period : FirstPeriod(config);
  pace_.Start(period != 0 ? 0 : process.config.CreditNs());
  if (config.share_ppm != 0) judged_cpu_ns_ = ReadClock(CLOCK_THREAD_CPUTIME_ID);
  const long lowest = LowestOwnDescriptor();
  long leader = -1;
  int error = 0;
  for (std::size_t member = 0; member < config.size && error == 0; ++member) {
    perf_event_attr attributes = MemberOf(config, member);
    attributes.disabled = member == 0 ? 1 : 0;
    if (member == config.trigger && period != 0) {
      attributes.sample_period = config.period != 0 ? period : Inverse(period);
    }
    const long descriptor = OpenAside(attributes, leader, lowest);
    if (descriptor < 0) {
      error = static_cast<int>(-descriptor);
      break;
    }
    error =
        member == config.trigger ? MapTrigger(descriptor, config) : MapMember(descriptor, member);
    if (member == config.trigger && !config.is_polled) SignalThread(descriptor, tid);
    if (member == 0) {
      leader = descriptor;
    } else {
      Syscall(SYS_close, descriptor);
    }
  }
  if (error != 0) {
    Release();
    if (leader >= 0) Syscall(SYS_close, leader);
    return error;
  }
  if (keep_descriptor && config.counted != 0) {
    descriptor_error_ = leader >= lowest ? 0 : EMFILE;
    descriptor_ = leader >= lowest ? static_cast<int>(leader) : 0;
    Syscall(SYS_ioctl, leader, PERF_EVENT_IOC_ID, &id_);
  }
  config_ = &config;
  Syscall(SYS_ioctl, leader, PERF_EVENT_IOC_ENABLE, 0);
  if (descriptor_ == 0) Syscall(SYS_close, leader);
  return 0;
}

// With no descriptor the period cannot be changed in place, and starting again costs as much as
// several samples. So the event slows down further than it must, and is slow to speed up.
std::uint64_t PerfSource::Spend(std::uint64_t cost_ns) {
  if (config_->share_ppm == 0 || !pace_.Spend(cost_ns)) return 0;
  const std::uint64_t cpu_ns = ReadClock(CLOCK_THREAD_CPUTIME_ID);
  constexpr std::uint64_t kShortestWindowNs = 50'000'000;  // Events come in bursts.
  if (cpu_ns - judged_cpu_ns_ < kShortestWindowNs) return 0;
  const std::uint64_t shortest = FirstPeriod(*config_);
  const Pace::Limits limits{
      config_->share_ppm, shortest,
      std::max<std::uint64_t>(shortest, config_->period != 0 ? 256 * shortest : 250'000'000)};
  const std::uint64_t wanted =
      pace_.Judge(period_, cpu_ns - std::exchange(judged_cpu_ns_, cpu_ns), limits);
  if (wanted > period_) return std::min((wanted + wanted / 4) | 1, limits.longest);
  return wanted <= period_ / 2 ? wanted : 0;
}

bool PerfSource::OwnsDescriptor() const {
  std::uint64_t id = 0;
  return descriptor_ != 0 && Syscall(SYS_ioctl, descriptor_, PERF_EVENT_IOC_ID, &id) == 0 &&
         id == id_;
}

// The trigger goes first: a member that outlives its leader would go on sampling by itself.
void PerfSource::Release() {
  if (aux_ != nullptr) Syscall(SYS_munmap, aux_, aux_bytes_);
  if (page_ != nullptr) Syscall(SYS_munmap, page_, page_bytes + data_bytes_);
  for (std::byte* page : other_pages_) {
    if (page != nullptr) Syscall(SYS_munmap, page, page_bytes);
  }
  Forget();
}

void PerfSource::Stop() {
  if (std::exchange(config_, nullptr) != nullptr) Release();
}

void PerfSource::Forget() {
  if (OwnsDescriptor()) Syscall(SYS_close, descriptor_);
  *this = {};
}

// A socket's own SIGURG has the code SI_KERNEL.
bool PerfSource::Sent(const siginfo_t& info) {
  return process.has_perf_sources && (info.si_code == POLL_IN || info.si_code == POLL_HUP);
}

std::uint64_t PerfSource::ReadAt(std::uint64_t position, PerfRecord& record) const {
  const std::byte* data = reinterpret_cast<const std::byte*>(page_) + page_bytes;
  perf_event_header& header = record.header;
  recording::CopyFromCircle(&header, data, data_bytes_, position, sizeof header);
  const std::size_t bytes = std::max<std::size_t>(header.size, sizeof header);
  const std::size_t words = std::min(record.body.size(), (bytes - sizeof header) / 8);
  record.body = {};
  recording::CopyFromCircle(record.body.data(), data, data_bytes_, position + sizeof header,
                            8 * words);
  record.lost = 0;
  if (header.type == PERF_RECORD_LOST) record.lost = record.body[1];
  if (header.type == PERF_RECORD_LOST_SAMPLES) record.lost = record.body[0];
  if (header.type == PERF_RECORD_SAMPLE &&
      !events::DecodePerfSample(MemberOf(*config_, config_->trigger), {record.body.data(), words},
                                record.sample)) {
    header.type = PERF_RECORD_LOST;
    record.lost = 1;
  }
  return position + bytes;
}

Reading PerfSource::SinceLastSample(const events::PerfCounts& counts) {
  return Advance(last_sample_, counts);
}

bool PerfSource::SinceLastRead(Reading& change) {
  if (!OwnsDescriptor()) return false;
  std::array<std::uint64_t, 1 + std::tuple_size_v<Reading>> words{};
  const long bytes = Syscall(SYS_read, descriptor_, words.data(), sizeof words);
  if (bytes <= 0) return false;
  events::WordReader reader({words.data(), static_cast<std::size_t>(bytes) / 8});
  change = Advance(last_read_, DecodePerfCounts(MemberOf(*config_, 0).read_format, reader));
  return true;
}

}  // namespace stallprof::sampler
