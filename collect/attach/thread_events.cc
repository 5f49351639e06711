#include "collect/attach/thread_events.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "events/source.h"

namespace stallprof::collect::attach {
namespace {

std::size_t RaiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

std::uint64_t LostBy(const std::vector<int>& descriptors) {
  std::uint64_t lost = 0;
  for (const int descriptor : descriptors) {
    std::array<std::uint64_t, 2> count_and_lost{};
    if (read(descriptor, &count_and_lost, sizeof count_and_lost) > 0) lost += count_and_lost[1];
  }
  return lost;
}

}  // namespace

ThreadEvents::ThreadEvents(const SnapshotPlan& plan, const Rings& rings, perf_data::EventList& list)
    : plan_(plan), rings_(rings), list_(list), most_descriptors_(RaiseDescriptorLimit()) {
  for (const SnapshotSource& source : plan.sources) {
    list.Add({source.members[source.trigger], "", source.event, source.weight_factor});
  }
}

void ThreadEvents::HandToKeeper() {
  if (lifeline_[0] < 0 && pipe2(lifeline_.data(), O_CLOEXEC) != 0) return;
  const pid_t keeper = fork();
  if (keeper < 0) return;
  if (keeper == 0) {
    close(lifeline_[1]);
    std::ranges::for_each(starters_, close);
    for (char byte = 0; read(lifeline_[0], &byte, 1) < 0 && errno == EINTR;) continue;
    _exit(0);
  }
  keepers_.push_back(keeper);
  std::ranges::for_each(std::exchange(descriptors_, {}), close);
}

// When a CPU goes from a thread to its child, the kernel saves work by exchanging their events. The
// child may then exit with ours, which write no count, and counts of different kinds can be mixed
// up. This event prevents that too, by not being inherited.
int ThreadEvents::OpenOwnClock(int tid) {
  const int descriptor = OpenPerfEvent(
      events::ForCounting({.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_TASK_CLOCK}), tid,
      -1);
  if (descriptor < 0) return errno;
  if (own_clocks_.size() < most_descriptors_ / 2) {
    own_clocks_[tid] = descriptor;
  } else {
    descriptors_.push_back(descriptor);
  }
  return 0;
}

std::optional<std::uint64_t> ThreadEvents::TakeCpuNs(int tid) {
  const auto own = own_clocks_.extract(tid);
  if (own.empty()) return std::nullopt;
  std::array<std::uint64_t, 4> words{};  // The size of its group, two times, and the count.
  const bool was_read = read(own.mapped(), &words, sizeof words) == sizeof words;
  close(own.mapped());
  return was_read ? std::optional(words[3]) : std::nullopt;
}

int ThreadEvents::OpenSource(std::size_t source, int tid, const Rings::Ring& ring, Start start) {
  constexpr std::size_t kSpareDescriptors = 32;
  const std::size_t held =
      descriptors_.size() + starters_.size() + own_clocks_.size() + rings_.all().size();
  if (!descriptors_.empty() && held + kSpareDescriptors >= most_descriptors_) HandToKeeper();
  const SnapshotSource& group = plan_.sources[source];
  int leader = -1;
  for (std::size_t i = 0; i < group.members.size(); ++i) {
    perf_event_attr member = group.members[i];
    member.disabled = member.enable_on_exec = i == 0 && start == Start::kAtExec ? 1 : 0;
    if (i == group.trigger) member.sample_stack_user = rings_.snapshot_bytes();
    const int descriptor = OpenPerfEvent(member, tid, ring.cpu, leader);
    if (descriptor < 0) return errno;
    (group.is_starter ? starters_ : descriptors_).push_back(descriptor);
    if (i == 0) leader = descriptor;
    if (i != group.trigger) continue;
    std::uint64_t id = 0;
    if (ioctl(descriptor, PERF_EVENT_IOC_ID, &id) != 0 ||
        ioctl(descriptor, PERF_EVENT_IOC_SET_OUTPUT, ring.descriptor) != 0) {
      return errno;
    }
    list_.AddId(id, source);
  }
  return 0;
}

int ThreadEvents::Open(int tid, Start start) {
  if (const int error = OpenOwnClock(tid)) return error;
  for (std::size_t source = 0; source < plan_.sources.size(); ++source) {
    if (plan_.sources[source].is_starter && !opens_starters_) continue;
    std::size_t other_kinds = 0;  // On a hybrid CPU, cores that lack the event.
    for (const Rings::Ring& ring : rings_.all()) {
      const int error = OpenSource(source, tid, ring, start);
      if (error != 0 && (error != ENOENT || ++other_kinds == rings_.all().size())) return error;
    }
  }
  return 0;
}

bool ThreadEvents::CanAffordStarters(std::size_t threads) const {
  constexpr std::size_t kMostStarters = 1024;
  return threads * rings_.all().size() <= std::min(kMostStarters, most_descriptors_ / 4);
}

void ThreadEvents::CloseStarters() {
  opens_starters_ = false;
  closed_losses_ += LostBy(starters_);
  std::ranges::for_each(std::exchange(starters_, {}), close);
}

std::uint64_t ThreadEvents::LostRecords() const {
  return closed_losses_ + LostBy(starters_) + LostBy(descriptors_);
}

void ThreadEvents::Close() {
  CloseStarters();
  for (int& end : lifeline_) {
    if (end >= 0) close(std::exchange(end, -1));
  }
  std::ranges::for_each(std::exchange(descriptors_, {}), close);
  for (const auto& [tid, clock] : std::exchange(own_clocks_, {})) close(clock);
  for (const pid_t keeper : std::exchange(keepers_, {})) waitpid(keeper, nullptr, 0);
}

}  // namespace stallprof::collect::attach
