// Follows how long the threads of one process have waited for a core, by /proc's schedstat.
#pragma once

#include <cstdint>
#include <string>

namespace stallprof::collect {

class RunQueues {
 public:
  // Appends QueueRecords for the first 256 threads. The more there are and the longer the process
  // has run, the more calls it passes over, so the last seconds of a thread can be missing.
  void Record(std::uint32_t pid, bool has_ended, std::string& chunk);

 private:
  std::uint64_t calls_ = 0;
  std::uint64_t next_call_ = 0;
};

}  // namespace stallprof::collect
