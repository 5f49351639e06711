#include "collect/attach/thread_events.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

namespace stallprof::collect::attach {
namespace {

std::size_t RaiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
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
    for (char byte = 0; read(lifeline_[0], &byte, 1) < 0 && errno == EINTR;) continue;
    _exit(0);
  }
  keepers_.push_back(keeper);
  std::ranges::for_each(std::exchange(descriptors_, {}), close);
}

int ThreadEvents::OpenOne(const perf_event_attr& event, int tid, int cpu, int leader) {
  const int descriptor = OpenPerfEvent(event, tid, cpu, leader);
  if (descriptor >= 0) descriptors_.push_back(descriptor);
  return descriptor;
}

int ThreadEvents::OpenSource(std::size_t source, int tid, const Rings::Ring& ring, Start start) {
  constexpr int kSpareDescriptors = 32;
  if (!descriptors_.empty() &&
      std::cmp_greater_equal(descriptors_.back() + kSpareDescriptors, most_descriptors_)) {
    HandToKeeper();
  }
  const SnapshotSource& group = plan_.sources[source];
  int leader = -1;
  for (std::size_t i = 0; i < group.members.size(); ++i) {
    perf_event_attr member = group.members[i];
    member.disabled = member.enable_on_exec = i == 0 && start == Start::kAtExec ? 1 : 0;
    if (i == group.trigger) member.sample_stack_user = rings_.snapshot_bytes();
    const int descriptor = OpenOne(member, tid, ring.cpu, leader);
    if (descriptor < 0) return errno;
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
  // When a CPU goes from a thread to its child, the kernel saves work by exchanging their events.
  // The child may then exit with ours, which report no count, and counts of different kinds can be
  // mixed up. One event that is not inherited prevents the exchange.
  const bool keeps_own = start == Start::kAtExec || plan_.sources.size() > 1;
  if (keeps_own && OpenOne(IdleEvent(), tid, -1, -1) < 0) return errno;
  for (std::size_t source = 0; source < plan_.sources.size(); ++source) {
    std::size_t other_kinds = 0;  // On a hybrid CPU, cores that lack the event.
    for (const Rings::Ring& ring : rings_.all()) {
      const int error = OpenSource(source, tid, ring, start);
      if (error != 0 && (error != ENOENT || ++other_kinds == rings_.all().size())) return error;
    }
  }
  return 0;
}

std::uint64_t ThreadEvents::LostRecords() const {
  std::uint64_t lost = 0;
  for (const int descriptor : descriptors_) {
    std::array<std::uint64_t, 2> count_and_lost{};
    if (read(descriptor, &count_and_lost, sizeof count_and_lost) > 0) lost += count_and_lost[1];
  }
  return lost;
}

void ThreadEvents::Close() {
  for (int& end : lifeline_) {
    if (end >= 0) close(std::exchange(end, -1));
  }
  std::ranges::for_each(std::exchange(descriptors_, {}), close);
  for (const pid_t keeper : std::exchange(keepers_, {})) waitpid(keeper, nullptr, 0);
}

}  // namespace stallprof::collect::attach
