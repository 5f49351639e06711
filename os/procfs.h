// What /proc says about a process. Reading it sends no signal and stops no thread.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stallprof::os {

// Of a thread, or summed over a process's threads.
struct TaskStatus {
  std::string name;
  bool has_exited;  // A process counts as exited once its first thread has.
  bool is_kernel_thread;
  std::uint64_t user_ns;  // These two come in steps of 10 ms.
  std::uint64_t kernel_ns;
  std::uint64_t minor_faults;
  std::uint64_t major_faults;
  std::uint64_t start_ticks;  // Since the boot.
  std::uint64_t threads;      // These two are always the process's.
  std::uint64_t resident_bytes;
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

  std::vector<int> Threads(int pid) const;
  std::optional<TaskStatus> Status(int pid) const;
  std::optional<TaskStatus> Status(int pid, int tid) const;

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

}  // namespace stallprof::os
