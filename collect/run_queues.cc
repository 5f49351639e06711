#include "collect/run_queues.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "recording/call_records.h"
#include "recording/file.h"

namespace stallprof::collect {
namespace {

// The file holds the time on a core, the time waiting for one, and the number of turns.
std::uint64_t WaitedNs(int tasks, const char* tid) {
  const int file = openat(tasks, fmt::format("{}/schedstat", tid).c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  std::array<char, 80> text{};
  const bool was_read = read(file, text.data(), text.size() - 1) > 0;
  close(file);
  char* second = nullptr;
  return was_read && std::strtoull(text.data(), &second, 10) != 0
             ? std::strtoull(second, nullptr, 10)
             : 0;
}

}  // namespace

void RunQueues::Record(std::uint32_t pid, bool has_ended, std::string& chunk) {
  constexpr std::uint64_t kMostThreads = 256;
  // A process that ends before the first call is too short to matter.
  if (has_ended ? calls_ == 0 : calls_++ < next_call_) return;
  DIR* tasks = opendir(fmt::format("/proc/{}/task", pid).c_str());
  if (tasks == nullptr) return;
  std::uint64_t threads = 0;
  for (const dirent* task = readdir(tasks); task != nullptr && threads < kMostThreads;
       task = readdir(tasks)) {
    const std::uint64_t tid = std::strtoull(task->d_name, nullptr, 10);
    if (tid == 0) continue;
    ++threads;
    if (const std::uint64_t waited_ns = WaitedNs(dirfd(tasks), task->d_name)) {
      recording::AppendRecord(chunk, recording::QueueRecord{tid, waited_ns});
    }
  }
  closedir(tasks);
  next_call_ = calls_ + std::min<std::uint64_t>(calls_ / 16, 8) + threads / 32;
}

}  // namespace stallprof::collect
