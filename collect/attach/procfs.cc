#include "collect/attach/procfs.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdio>
#include <filesystem>

namespace stallprof::collect::attach {
namespace {

namespace fs = std::filesystem;

absl::Status Refusal(int pid, std::string_view cause, std::string_view remedy) {
  return absl::FailedPreconditionError(
      fmt::format("cannot attach to {}: {}.\n{}", pid, cause, remedy));
}

}  // namespace

std::string Procfs::Read(int id, std::string_view file) const {
  const int descriptor =
      open(fmt::format("{}/{}/{}", root_, id, file).c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return {};
  std::string text;
  std::array<char, 4096> part;
  for (ssize_t bytes = 0; (bytes = read(descriptor, part.data(), part.size())) > 0;) {
    text.append(part.data(), bytes);
  }
  close(descriptor);
  return text;
}

std::optional<unsigned> Procfs::StatusField(int pid, std::string_view key) const {
  const std::string status = Read(pid, "status");
  const std::size_t at = status.find(fmt::format("\n{}:", key));
  unsigned value = 0;
  if (at == std::string::npos || std::sscanf(&status[at + key.size() + 2], "%u", &value) != 1) {
    return std::nullopt;
  }
  return value;
}

absl::Status Procfs::CheckIsProcess(int pid) const {
  const std::optional<unsigned> process = StatusField(pid, "Tgid");
  const std::optional<ThreadStatus> status = Status(pid, pid);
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
  if (status->has_exited && Threads(pid).size() <= 1) {
    return Refusal(pid, "it has exited, and is a zombie until its parent waits for it",
                   "Start it again, with `stallprof run` to see all of it.");
  }
  return absl::OkStatus();
}

absl::Status Procfs::ExplainRefusal(int pid) const {
  if (absl::Status gone = CheckIsProcess(pid); !gone.ok()) return gone;
  if (const std::optional<unsigned> user = StatusField(pid, "Uid"); user && *user != getuid()) {
    return Refusal(pid, fmt::format("it belongs to another user (UID {})", *user),
                   "Attach as that user, or as root with CAP_SYS_PTRACE.");
  }
  return Refusal(pid,
                 "permission is denied, as for a process that is set-uid, has capabilities or "
                 "another group, or has made itself undumpable",
                 "Attach as root with CAP_SYS_PTRACE, or start it with `stallprof run`.");
}

std::vector<int> Procfs::Threads(int pid) const {
  std::vector<int> threads;
  std::error_code error;
  for (fs::directory_iterator entry(fmt::format("{}/{}/task", root_, pid), error);
       !error && entry != fs::directory_iterator(); entry.increment(error)) {
    if (int tid = 0; absl::SimpleAtoi(entry->path().filename().string(), &tid)) {
      threads.push_back(tid);
    }
  }
  return threads;
}

std::optional<ThreadStatus> Procfs::Status(int pid, int tid) const {
  constexpr unsigned kKernelThreadFlag = 0x200000;
  static const std::uint64_t tick_ns = 1'000'000'000 / sysconf(_SC_CLK_TCK);
  const std::string line = Read(pid, fmt::format("task/{}/stat", tid));
  const std::size_t name_start = line.find('(');
  const std::size_t name_end = line.rfind(')');
  char state = 0;
  unsigned flags = 0;
  std::uint64_t user = 0;
  std::uint64_t kernel = 0;
  // Fields 3, 9, 14 and 15 of proc(5).
  if (name_end == std::string::npos || name_start > name_end ||
      std::sscanf(&line[name_end + 1],
                  " %c %*s %*s %*s %*s %*s %u %*s %*s %*s %*s %" SCNu64 " %" SCNu64, &state, &flags,
                  &user, &kernel) != 4) {
    return std::nullopt;
  }
  return ThreadStatus{line.substr(name_start + 1, name_end - name_start - 1),
                      state == 'Z' || state == 'X', (flags & kKernelThreadFlag) != 0,
                      user * tick_ns, kernel * tick_ns};
}

bool Procfs::UpdateClocks(int pid, int tid, recording::CpuClocks& clocks) const {
  // It is cheap and exact, but not in every kernel.
  const std::uint64_t total_ns =
      std::strtoull(Read(pid, fmt::format("task/{}/schedstat", tid)).c_str(), nullptr, 10);
  // Only a first thread lingers after its exit.
  if (total_ns != 0 && total_ns == clocks.total_ns && tid != pid) return true;
  const std::optional<ThreadStatus> status = Status(pid, tid);
  if (!status) return false;
  clocks = {total_ns != 0 ? total_ns : status->user_ns + status->kernel_ns, status->user_ns,
            status->kernel_ns};
  return !status->has_exited;
}

std::vector<std::string> Procfs::Command(int tid) const {
  std::string words = Read(tid, "cmdline");
  words.erase(words.find_last_not_of('\0') + 1);
  if (words.empty()) return {Status(tid, tid).value_or(ThreadStatus{}).name};
  return absl::StrSplit(words, '\0');
}

std::vector<PresentMapping> Procfs::Mappings(int tid) const {
  std::vector<PresentMapping> mappings;
  const std::vector<std::string> lines = absl::StrSplit(Read(tid, "maps"), '\n');
  for (const std::string& line : lines) {
    PresentMapping mapping{};
    char executable = 0;
    int path_start = 0;
    if (std::sscanf(
            line.c_str(), "%" SCNx64 "-%" SCNx64 " %*c%*c%c%*c %" SCNx64 " %x:%x %" SCNu64 " %n",
            &mapping.start, &mapping.end, &executable, &mapping.file_offset, &mapping.device_major,
            &mapping.device_minor, &mapping.inode, &path_start) != 7) {
      continue;
    }
    mapping.is_executable = executable == 'x';
    mapping.path = line.substr(path_start);
    mappings.push_back(std::move(mapping));
  }
  std::error_code ignored;
  const std::string program = fs::read_symlink(fmt::format("{}/{}/exe", root_, tid), ignored);
  std::stable_partition(mappings.begin(), mappings.end(),
                        [&](const PresentMapping& mapping) { return mapping.path == program; });
  return mappings;
}

}  // namespace stallprof::collect::attach
