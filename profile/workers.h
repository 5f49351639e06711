// The threads of a build. What they make does not depend on how many there are.
#pragma once

#include <absl/functional/function_ref.h>

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace stallprof::profile {

// STALLPROF_BUILD_THREADS, or else the CPUs that this process may use; within a limit.
std::size_t WorkerCount();

// Starts `task` for each number below `count`, in order, on this thread and up to `workers` - 1
// others.
void RunTasks(std::size_t count, std::size_t workers, absl::FunctionRef<void(std::size_t)> task);

// Lets tasks through a part of their work one at a time, in the order of their numbers.
class Turns {
 public:
  // Returns at once if the turn is the task's already.
  void Take(std::size_t task);
  // Every task must call it once. It takes the turn first.
  void Pass(std::size_t task);

 private:
  std::mutex mutex_;
  std::condition_variable passed_;
  std::size_t next_ = 0;
};

// Fills caches ahead of need on threads of its own. An errand may never run, so it must change
// nothing but the time that others take.
class Errands {
 public:
  explicit Errands(bool has_spare_cpu);
  ~Errands();
  Errands(const Errands&) = delete;
  Errands& operator=(const Errands&) = delete;

  void Add(std::function<void()> errand);

 private:
  void Run();

  std::mutex mutex_;
  std::condition_variable added_;
  std::deque<std::function<void()>> waiting_;
  bool is_ending_ = false;
  std::vector<std::thread> threads_;
};

// A small build spends a fifth of its time on page faults. This asks for huge pages under the next
// blocks that the calling thread allocates, and has malloc keep what is freed.
void PrepareHeap();

}  // namespace stallprof::profile
