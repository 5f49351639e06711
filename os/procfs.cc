#include "os/procfs.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <filesystem>

#include "os/files.h"

namespace stallprof::os {
namespace {

namespace fs = std::filesystem;

// From a file called stat. Its fields are numbered as in proc(5), and the second may hold anything.
std::optional<TaskStatus> ParseStatus(const std::string& line) {
  constexpr unsigned kKernelThreadFlag = 0x200000;
  static const std::uint64_t tick_ns = 1'000'000'000 / sysconf(_SC_CLK_TCK);
  const std::size_t name_start = line.find('(');
  const std::size_t name_end = line.rfind(')');
  if (name_end == std::string::npos || name_start > name_end) return std::nullopt;
  const std::vector<absl::string_view> rest =
      absl::StrSplit(absl::string_view(line).substr(name_end + 1), ' ', absl::SkipEmpty());
  constexpr std::size_t kFirst = 3;
  if (kFirst + rest.size() <= 24) return std::nullopt;
  const auto field = [&rest](std::size_t number) {
    std::uint64_t value = 0;
    return absl::SimpleAtoi(rest[number - kFirst], &value) ? value : 0;
  };
  return TaskStatus{.name = line.substr(name_start + 1, name_end - name_start - 1),
                    .has_exited = rest[0] == "Z" || rest[0] == "X",
                    .is_kernel_thread = (field(9) & kKernelThreadFlag) != 0,
                    .user_ns = field(14) * tick_ns,
                    .kernel_ns = field(15) * tick_ns,
                    .minor_faults = field(10),
                    .major_faults = field(12),
                    .start_ticks = field(22),
                    .threads = field(20),
                    .resident_bytes = field(24) * sysconf(_SC_PAGESIZE)};
}

}  // namespace

std::string Procfs::Read(int id, std::string_view file) const {
  return ContentOf(fmt::format("{}/{}/{}", root_, id, file));
}

std::optional<unsigned> Procfs::StatusField(int pid, std::string_view key) const {
  return NumberField(fmt::format("{}/{}/status", root_, pid), key);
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

std::optional<TaskStatus> Procfs::Status(int pid) const { return ParseStatus(Read(pid, "stat")); }

std::optional<TaskStatus> Procfs::Status(int pid, int tid) const {
  return ParseStatus(Read(pid, fmt::format("task/{}/stat", tid)));
}

std::vector<std::string> Procfs::Command(int tid) const {
  std::string words = Read(tid, "cmdline");
  words.erase(words.find_last_not_of('\0') + 1);
  if (words.empty()) return {Status(tid, tid).value_or(TaskStatus{}).name};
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

}  // namespace stallprof::os
