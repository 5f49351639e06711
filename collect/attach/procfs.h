// What /proc says about another process. Reading it sends no signal and stops no thread.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "recording/records.h"

namespace stallprof::collect::attach {

struct ThreadStatus {
  std::string name;
  bool has_exited;
  bool is_kernel_thread;
  std::uint64_t user_ns;  // These two come in steps of 10 ms.
  std::uint64_t kernel_ns;
};

struct PresentMapping {
  std::uint64_t start;
  std::uint64_t end;
  std::uint64_t file_offset;
  std::uint64_t inode;
  bool is_executable;
  std::string path;
  std::uint32_t device_major;
  std::uint32_t device_minor;
};

class Procfs {
 public:
  // Tests name a made-up directory.
  explicit Procfs(std::string root = "/proc") : root_(std::move(root)) {}

  // Fails, with a remedy, unless `pid` is a living process that has user code.
  absl::Status CheckIsProcess(int pid) const;
  // For a process that could not be looked into.
  absl::Status ExplainRefusal(int pid) const;

  std::vector<int> Threads(int pid) const;
  std::optional<ThreadStatus> Status(int pid, int tid) const;
  // False if the thread has exited; it may still have had clocks to read.
  bool UpdateClocks(int pid, int tid, recording::CpuClocks& clocks) const;

  // These take any living thread, since a first thread that has exited shows nothing.
  std::vector<std::string> Command(int tid) const;
  // The program's come first. None if they may not be read.
  std::vector<PresentMapping> Mappings(int tid) const;

  // Empty if it cannot be read.
  std::string Read(int id, std::string_view file) const;
  std::optional<unsigned> StatusField(int pid, std::string_view key) const;

 private:
  std::string root_;
};

}  // namespace stallprof::collect::attach
