// The kernel's buffers, one for each CPU, into which the events of all threads write.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <linux/perf_event.h>

#include <chrono>
#include <cstdint>
#include <span>
#include <vector>

#include "events/perf_record.h"

namespace stallprof::collect::attach {

#if defined(__x86_64__)
constexpr std::uint64_t kSnapshotRegisters = 0xff03ff;  // All but the segment registers.
#else
constexpr std::uint64_t kSnapshotRegisters = (std::uint64_t{1} << 33) - 1;  // x0 to x30, sp and pc.
#endif

// Returns a descriptor that is closed on exec, or -1 and sets errno.
int OpenPerfEvent(const perf_event_attr& event, int tid, int cpu, int leader = -1,
                  unsigned long flags = 0);

// An event that does nothing, on the clock of all others.
perf_event_attr IdleEvent();

class Rings {
 public:
  struct Ring {
    int cpu;
    int descriptor;  // Of an idle event on this thread, so that no other's exit hangs it up.
    void* memory;
  };

  Rings() = default;
  ~Rings() { Close(); }
  Rings(const Rings&) = delete;
  Rings& operator=(const Rings&) = delete;

  // Makes them as large as is useful, or as the limit on locked memory allows.
  absl::Status Open(bool is_fast);
  // With a limit on each, and on all together.
  absl::Status OpenUpTo(std::size_t bytes, std::size_t total_bytes);

  const std::vector<Ring>& all() const { return rings_; }
  // How much of a stack a sample may take.
  std::uint32_t snapshot_bytes() const;
  std::size_t bytes() const { return bytes_; }
  bool is_limited() const { return is_limited_; }

  // Returns early if a ring is filling up, or one of `others` can be read.
  void Sleep(std::chrono::nanoseconds longest, std::span<const int> others) const;
  // Calls `visit` with each waiting record, whose body lasts for that call.
  void Empty(absl::FunctionRef<void(const perf_event_header&, events::Words)> visit);

 private:
  // Returns 0 or an errno value.
  int OpenAll(const std::vector<int>& cpus);
  void Close();

  std::vector<Ring> rings_;
  std::size_t page_bytes_ = 0;
  std::size_t bytes_ = 0;  // Of each, without its first page.
  bool is_limited_ = false;
  std::vector<std::uint64_t> unwrapped_;
};

}  // namespace stallprof::collect::attach
