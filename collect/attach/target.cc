#include "collect/attach/target.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>

namespace stallprof::collect::attach {
namespace {

absl::Status Refusal(int pid, std::string_view cause, std::string_view remedy) {
  return absl::FailedPreconditionError(
      fmt::format("cannot attach to {}: {}.\n{}", pid, cause, remedy));
}

}  // namespace

absl::Status CheckIsProcess(const os::Procfs& procfs, int pid) {
  const std::optional<unsigned> process = procfs.StatusField(pid, "Tgid");
  const std::optional<os::TaskStatus> status = procfs.Status(pid, pid);
  if (!process || !status) {
    return Refusal(pid, "there is no such process",
                   "Find its PID with `pgrep NAME`, on the host and in the container where "
                   "stallprof runs.");
  }
  if (static_cast<int>(*process) != pid) {
    return Refusal(pid, fmt::format("it is a thread of process {}", *process),
                   fmt::format("Attach to {}, and then report with --thread {}.", *process, pid));
  }
  if (status->is_kernel_thread) {
    return Refusal(pid, fmt::format("{} is a kernel thread, which runs no program", status->name),
                   "Use `perf record` for the kernel.");
  }
  if (status->has_exited && procfs.Threads(pid).size() <= 1) {
    return Refusal(pid, "it has exited, and is a zombie until its parent waits for it",
                   "Start it again, with `stallprof run` to see all of it.");
  }
  return absl::OkStatus();
}

absl::Status ExplainRefusal(const os::Procfs& procfs, int pid) {
  if (absl::Status gone = CheckIsProcess(procfs, pid); !gone.ok()) return gone;
  if (const std::optional<unsigned> user = procfs.StatusField(pid, "Uid");
      user && *user != getuid()) {
    return Refusal(pid, fmt::format("it belongs to another user (UID {})", *user),
                   "Attach as that user, or as root with CAP_SYS_PTRACE.");
  }
  return Refusal(pid,
                 "permission is denied, as for a process that is set-uid, has capabilities or "
                 "another group, or has made itself undumpable",
                 "Attach as root with CAP_SYS_PTRACE, or start it with `stallprof run`.");
}

bool UpdateClocks(const os::Procfs& procfs, int pid, int tid, recording::CpuClocks& clocks) {
  // It is cheap and exact, but not in every kernel.
  const std::uint64_t total_ns =
      std::strtoull(procfs.Read(pid, fmt::format("task/{}/schedstat", tid)).c_str(), nullptr, 10);
  // Only a first thread lingers after its exit.
  if (total_ns != 0 && total_ns == clocks.total_ns && tid != pid) return true;
  const std::optional<os::TaskStatus> status = procfs.Status(pid, tid);
  if (!status) return false;
  clocks = {total_ns != 0 ? total_ns : status->user_ns + status->kernel_ns, status->user_ns,
            status->kernel_ns};
  return !status->has_exited;
}

}  // namespace stallprof::collect::attach
