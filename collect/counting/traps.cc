#include "collect/counting/traps.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/hw_breakpoint.h>
#include <linux/mount.h>
#include <linux/perf_event.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "collect/clocks.h"
#include "os/procfs.h"

namespace stallprof::collect {
namespace {

int OpenTrap(perf_event_attr& event, pid_t pid) {
  event.size = sizeof event;
  return static_cast<int>(syscall(SYS_perf_event_open, &event, pid, -1, -1, PERF_FLAG_FD_CLOEXEC));
}

// After an exec the address would be another program's.
int OpenBreakpoint(pid_t pid, std::uint64_t address) {
  perf_event_attr event{.type = PERF_TYPE_BREAKPOINT};
  event.bp_type = HW_BREAKPOINT_X;
  event.bp_addr = address;
#if defined(__x86_64__)
  event.bp_len = sizeof(long);
#else
  event.bp_len = HW_BREAKPOINT_LEN_4;
#endif
  event.exclude_kernel = event.exclude_hv = event.inherit = event.remove_on_exec = 1;
  const int descriptor = OpenTrap(event, pid);
  if (descriptor >= 0 || errno != EINVAL) return descriptor;
  event.remove_on_exec = 0;  // Before Linux 5.13.
  return OpenTrap(event, pid);
}

// Where it is mounted; or else in a mount that is attached nowhere, and goes with the descriptor.
int OpenTracefs() {
  for (const char* path : {"/sys/kernel/tracing", "/sys/kernel/debug/tracing"}) {
    if (access((std::string(path) + "/uprobe_events").c_str(), W_OK) == 0) {
      return open(path, O_PATH | O_CLOEXEC);
    }
  }
  const auto system = static_cast<int>(syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC));
  if (system < 0) return -1;
  const bool is_made = syscall(SYS_fsconfig, system, FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) == 0;
  const int root =
      is_made ? static_cast<int>(syscall(SYS_fsmount, system, FSMOUNT_CLOEXEC, 0)) : -1;
  close(system);
  return root;
}

std::optional<std::uint64_t> AddressIn(pid_t pid, const FunctionEntry& entry) {
  for (const os::PresentMapping& mapping : os::Procfs().Mappings(pid)) {
    const std::uint64_t offset = entry.file_offset - mapping.file_offset;
    if (mapping.path == entry.file && mapping.is_executable &&
        offset < mapping.end - mapping.start) {
      return mapping.start + offset;
    }
  }
  return std::nullopt;
}

// Its next stop; nothing if it has ended, which is left for its parent to hear of.
std::optional<int> AwaitStop(pid_t child) {
  siginfo_t change{};
  if (waitid(P_PID, child, &change, WEXITED | WSTOPPED | WNOWAIT) != 0 ||
      change.si_code != CLD_TRAPPED) {
    return std::nullopt;
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WSTOPSIG(status);
}

[[gnu::noinline]] void BeTrapped() { asm volatile(""); }

}  // namespace

bool Uprobes::Tell(const std::string& command) const {
  const int file = openat(tracing_, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
  const bool is_taken = write(file, command.data(), command.size()) == std::ssize(command);
  close(file);
  return is_taken;
}

Uprobes::~Uprobes() {
  for (const std::string& name : names_) Tell("-:" + name + "\n");
  if (tracing_ >= 0) close(tracing_);
}

// perf's own kind of uprobe needs no tracefs, but a task that has inherited one cannot fork.
std::vector<int> Uprobes::Open(std::span<const FunctionEntry> entries) {
  tracing_ = OpenTracefs();
  std::vector<int> descriptors;
  for (const FunctionEntry& entry : entries) {
    const std::string name =
        fmt::format("stallprof_{}_{:x}/f{}", getpid(), MonotonicNow() >> 10, names_.size());
    // By descriptor, since the kernel would cut a path at its first space.
    const int file = open(entry.file.c_str(), O_PATH | O_CLOEXEC);
    const bool is_defined = tracing_ >= 0 && Tell(fmt::format("p:{} /proc/self/fd/{}:{:#x}\n", name,
                                                              file, entry.file_offset));
    close(file);
    if (!is_defined) break;
    names_.push_back(name);
    std::array<char, 32> id{};
    const int id_file =
        openat(tracing_, fmt::format("events/{}/id", name).c_str(), O_RDONLY | O_CLOEXEC);
    const bool has_id = read(id_file, id.data(), id.size() - 1) > 0;
    close(id_file);
    perf_event_attr event{.type = PERF_TYPE_TRACEPOINT,
                          .config = std::strtoull(id.data(), nullptr, 10)};
    event.disabled = event.inherit = event.enable_on_exec = 1;
    // The kernel swaps the events of a parent and its child as it switches between them, and then
    // takes the parent's probes away when the child ends. Asking for this stops the swapping.
    event.sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_TID;
    int descriptor = has_id ? OpenTrap(event, 0) : -1;
    if (descriptor < 0 && has_id && errno == EINVAL) {
      is_lossy_ = true;
      event.sample_type = 0;
      descriptor = OpenTrap(event, 0);
    }
    if (descriptor < 0) break;
    descriptors.push_back(descriptor);
  }
  if (descriptors.size() == entries.size()) return descriptors;
  std::ranges::for_each(descriptors, close);
  return {};
}

absl::Status CheckBreakpoints(std::size_t count) {
  std::vector<int> opened;
  int descriptor = 0;
  while (opened.size() < count &&
         (descriptor = OpenBreakpoint(0, reinterpret_cast<std::uint64_t>(&BeTrapped))) >= 0) {
    opened.push_back(descriptor);
  }
  const int error = errno;
  std::ranges::for_each(opened, close);
  if (opened.size() == count) return absl::OkStatus();
  return absl::FailedPreconditionError(
      opened.empty() ? fmt::format("hardware breakpoints are refused ({})", std::strerror(error))
                     : fmt::format("there are {} hardware breakpoints for {} functions",
                                   opened.size(), count));
}

double BreakpointCost() {
  constexpr int kHits = 50;
  const int descriptor = OpenBreakpoint(0, reinterpret_cast<std::uint64_t>(&BeTrapped));
  BeTrapped();
  const std::uint64_t start_ns = MonotonicNow();
  for (int i = 0; i < kHits; ++i) BeTrapped();
  const std::uint64_t ns = MonotonicNow() - start_ns;
  close(descriptor);
  return 1e-9 * static_cast<double>(ns) / kHits;
}

// The loader maps every library before it runs any code of theirs.
std::vector<int> SetBreakpoints(pid_t child, std::span<const FunctionEntry> entries) {
  constexpr int kMostStops = 20'000;
  constexpr int kAtSystemCall = SIGTRAP | 0x80;
  std::vector<int> descriptors(entries.size(), -1);
  std::vector<bool> is_set(entries.size());
  std::optional<int> stop = AwaitStop(child);
  if (stop) ptrace(PTRACE_SETOPTIONS, child, nullptr, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC);
  for (int stops = 0; stop; ++stops, stop = AwaitStop(child)) {
    for (std::size_t i = 0; i < entries.size(); ++i) {
      const std::optional<std::uint64_t> address =
          is_set[i] ? std::nullopt : AddressIn(child, entries[i]);
      if (!address) continue;
      descriptors[i] = OpenBreakpoint(child, *address);
      is_set[i] = true;
    }
    const long signal = *stop == kAtSystemCall || *stop == SIGTRAP ? 0 : *stop;
    const bool is_done = stops == kMostStops || std::ranges::count(is_set, false) == 0;
    ptrace(is_done ? PTRACE_DETACH : PTRACE_SYSCALL, child, nullptr, signal);
    if (is_done) break;
  }
  return descriptors;
}

}  // namespace stallprof::collect
