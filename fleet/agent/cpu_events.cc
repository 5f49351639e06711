#include "fleet/agent/cpu_events.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <mntent.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include <cstring>

#include "events/source.h"
#include "os/files.h"

namespace stallprof::fleet {
namespace {

constexpr std::size_t kLargestRingBytes = std::size_t{4} << 20;
constexpr std::size_t kLargestSnapshotBytes = 64'000;

// A directory under a cgroup mount, or a path as /proc/PID/cgroup has it.
os::Descriptor OpenCgroup(const std::string& path) {
  std::vector<std::string> places;
  if (std::FILE* mounts = setmntent("/proc/self/mounts", "re")) {
    while (const mntent* mount = getmntent(mounts)) {
      const std::string type = mount->mnt_type;
      if (type != "cgroup2" && (type != "cgroup" || hasmntopt(mount, "perf_event") == nullptr))
        continue;
      // Where version 1 has the controller, version 2 has not.
      places.insert(
          type == "cgroup" ? places.begin() : places.end(),
          path.starts_with(mount->mnt_dir) ? path : fmt::format("{}/{}", mount->mnt_dir, path));
    }
    endmntent(mounts);
  }
  places.push_back(path);
  for (const std::string& place : places) {
    os::Descriptor directory(open(place.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (directory.is_open()) return directory;
  }
  return os::Descriptor();
}

absl::Status SamplingRefusal(int error, const Settings& settings) {
  if (error == EACCES || error == EPERM) {
    return absl::PermissionDeniedError(
        "the agent may not sample whole CPUs.\nRun it as root or with CAP_PERFMON, as its systemd "
        "unit does; before Linux 5.8 that takes CAP_SYS_ADMIN. For a program of your own, use "
        "`stallprof run` or `stallprof attach`.");
  }
  if (!settings.cgroup.empty() && (error == EBADF || error == ENOENT)) {
    return absl::NotFoundError(fmt::format(
        "{} is no cgroup that perf events can follow.\nName one of version 2, or of the perf_event "
        "controller, as in /sys/fs/cgroup/system.slice.",
        settings.cgroup));
  }
  return absl::UnavailableError(fmt::format(
      "the agent cannot sample here: {}.\nSee `stallprof doctor`.", std::strerror(error)));
}

std::string TextIn(events::Words words) {
  const auto* text = reinterpret_cast<const char*>(words.data());
  return {text, strnlen(text, words.size_bytes())};
}

}  // namespace

os::Descriptor CpuEvents::OpenOn(const collect::attach::Rings::Ring& ring,
                                 const perf_event_attr& event, int leader) const {
  os::Descriptor opened(collect::attach::OpenPerfEvent(
      event, cgroup_.get(), ring.cpu, leader, cgroup_.is_open() ? PERF_FLAG_PID_CGROUP : 0));
  const bool writes = opened.is_open() && event.sample_period != 0;
  return writes && ioctl(opened.get(), PERF_EVENT_IOC_SET_OUTPUT, ring.descriptor) != 0
             ? os::Descriptor()
             : std::move(opened);
}

// Mappings come without build IDs: asking for those makes some kernels mark the records of every
// other profiler on the node wrongly.
absl::Status CpuEvents::Open(const Settings& settings) {
  period_ns_ = static_cast<std::uint64_t>(1e9 / settings.hertz);
  reading_ = events::ClockEvent(PERF_COUNT_SW_CPU_CLOCK, period_ns_);
  reading_.exclude_kernel = 0;
  reading_.exclude_idle = 1;
  reading_.wakeup_events = 0;
  reading_.sample_id_all = 1;
  reading_.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
  sampling_ = reading_;
  reading_.sample_type |= PERF_SAMPLE_READ;
  sampling_.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  sampling_.sample_regs_user = collect::attach::kSnapshotRegisters;
  sampling_.mmap = sampling_.mmap2 = sampling_.comm = sampling_.comm_exec = sampling_.task = 1;

  if (!settings.cgroup.empty() && !(cgroup_ = OpenCgroup(settings.cgroup)).is_open()) {
    return SamplingRefusal(ENOENT, settings);
  }
  if (!os::Descriptor(collect::attach::OpenPerfEvent(collect::attach::IdleEvent(), 0, -1))
           .is_open()) {
    return SamplingRefusal(errno, Settings());
  }
  absl::Status status =
      rings_.OpenUpTo(kLargestRingBytes, static_cast<std::size_t>(0.4e6 * settings.memory_mb));
  if (!status.ok()) return status;
  sampling_.sample_stack_user =
      static_cast<std::uint32_t>(std::min(rings_.bytes() / 8, kLargestSnapshotBytes));
  for (const collect::attach::Rings::Ring& ring : rings_.all()) {
    if (!clocks_.emplace_back(OpenOn(ring, sampling_, -1)).is_open())
      return SamplingRefusal(errno, settings);
  }
  return absl::OkStatus();
}

bool CpuEvents::AddGroup(const std::vector<perf_event_attr>& counters) {
  std::vector<perf_event_attr> members = counters;
  members[0].disabled = 1;
  members.push_back(reading_);
  Group group{.size = members.size()};
  for (const collect::attach::Rings::Ring& ring : rings_.all()) {
    const std::size_t first = group.events.size();
    for (const perf_event_attr& member : members) {
      const int leader = group.events.size() == first ? -1 : group.events[first].get();
      if (!group.events.emplace_back(OpenOn(ring, member, leader)).is_open()) return false;
    }
    std::uint64_t id = 0;
    if (ioctl(group.events.back().get(), PERF_EVENT_IOC_ID, &id) != 0) return false;
    groups_by_id_[id] = {groups_.size(), std::vector<std::uint64_t>(counters.size())};
  }
  groups_.push_back(std::move(group));
  return true;
}

void CpuEvents::SetPeriod(std::uint64_t period_ns) {
  if (std::exchange(period_ns_, period_ns) == period_ns) return;
  for (const os::Descriptor& clock : clocks_) ioctl(clock.get(), PERF_EVENT_IOC_PERIOD, &period_ns);
  for (const Group& group : groups_) {
    for (std::size_t i = group.size - 1; i < group.events.size(); i += group.size) {
      ioctl(group.events[i].get(), PERF_EVENT_IOC_PERIOD, &period_ns);
    }
  }
}

void CpuEvents::SetGroup(std::optional<std::size_t> group) {
  const auto set = [this](std::optional<std::size_t> number, unsigned long request) {
    for (std::size_t i = 0; number && i < groups_[*number].events.size();
         i += groups_[*number].size) {
      ioctl(groups_[*number].events[i].get(), request, 0);
    }
  };
  if (group == counting_) return;
  set(std::exchange(counting_, group), PERF_EVENT_IOC_DISABLE);
  set(group, PERF_EVENT_IOC_ENABLE);
}

void CpuEvents::Stop() {
  SetGroup(std::nullopt);
  for (const os::Descriptor& clock : clocks_) ioctl(clock.get(), PERF_EVENT_IOC_DISABLE, 0);
}

void CpuEvents::DecodeSample(const perf_event_header& header, events::Words body) {
  const auto on_cpu = groups_by_id_.find(body[0]);
  events::PerfSample sample;
  if (!events::DecodePerfSample(on_cpu == groups_by_id_.end() ? sampling_ : reading_, body, sample))
    return;
  const auto pid = static_cast<int>(sample.pid);
  if (on_cpu == groups_by_id_.end()) {
    const bool in_kernel = (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER;
    records_.push_back(
        {sample.time_ns, pid,
         KernelRecord::Sample{sample.tid,
                              {{sample.user_registers.begin(), sample.user_registers.end()},
                               {sample.user_stack.begin(), sample.user_stack.end()},
                               in_kernel}}});
    return;
  }
  GroupOnCpu& group = on_cpu->second;
  if (sample.counts.size <= group.last_values.size()) return;
  KernelRecord::Counts counts{group.group, {}, std::exchange(group.last_pid, pid)};
  for (std::size_t i = 0; std::uint64_t & last : group.last_values) {
    const std::uint64_t value = sample.counts.Value(i++);
    counts.values.push_back(static_cast<double>(value - std::exchange(last, value)));
  }
  records_.push_back({sample.time_ns, pid, std::move(counts)});
}

// Each record but a sample ends with the task, the time and the event's id.
void CpuEvents::Decode(const perf_event_header& header, events::Words body) {
  if (body.size() < 3) return;
  if (header.type == PERF_RECORD_SAMPLE) return DecodeSample(header, body);
  const auto low = [&body](std::size_t word) { return static_cast<int>(body[word]); };
  const auto high = [&body](std::size_t word) { return static_cast<int>(body[word] >> 32); };
  const std::uint64_t time_ns = body[body.size() - 2];
  const auto add = [&](auto what) { records_.push_back({time_ns, low(0), std::move(what)}); };
  if (header.type == PERF_RECORD_FORK && low(0) != high(0)) {
    add(KernelRecord::Fork{high(0)});
  } else if (header.type == PERF_RECORD_EXIT && low(0) == low(1)) {
    add(KernelRecord::Exit{});
  } else if (header.type == PERF_RECORD_COMM && (header.misc & PERF_RECORD_MISC_COMM_EXEC) != 0) {
    add(KernelRecord::Exec{TextIn(body.subspan(1))});
  } else if (header.type == PERF_RECORD_MMAP2 && body.size() > 8) {
    add(KernelRecord::Mapping{
        {body[1], body[1] + body[2]},
        body[3],
        {TextIn(body.subspan(8)), makedev(low(4), high(4)), body[5], body[6]}});
  } else if (header.type == PERF_RECORD_LOST) {
    add(KernelRecord::Loss{static_cast<std::int64_t>(body[1])});
  }
}

// A later record waits, since another CPU's ring may yet get an earlier one.
std::vector<KernelRecord> CpuEvents::Take(std::uint64_t until_ns) {
  rings_.Empty(
      [this](const perf_event_header& header, events::Words body) { Decode(header, body); });
  std::ranges::stable_sort(records_, {}, &KernelRecord::time_ns);
  const auto later = std::ranges::upper_bound(records_, until_ns, {}, &KernelRecord::time_ns);
  std::vector<KernelRecord> taken(std::make_move_iterator(records_.begin()),
                                  std::make_move_iterator(later));
  records_.erase(records_.begin(), later);
  return taken;
}

}  // namespace stallprof::fleet
