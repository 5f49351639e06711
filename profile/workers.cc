#include "profile/workers.h"

#include <absl/strings/numbers.h>
#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <system_error>

namespace stallprof::profile {
namespace {

// Each holds a batch of samples, and with more they would only wait for their turns.
constexpr std::size_t kMostWorkers = 8;

// Nothing if the system allows no more threads.
std::optional<std::thread> StartThread(const std::function<void()>& work) {
  try {
    return std::thread([work] {
      PrepareHeap();
      work();
    });
  } catch (const std::system_error&) {
    return std::nullopt;
  }
}

}  // namespace

std::size_t WorkerCount() {
  const char* wanted = std::getenv("STALLPROF_BUILD_THREADS");
  std::size_t count = 0;
  if (wanted == nullptr || !absl::SimpleAtoi(wanted, &count) || count == 0) {
    std::array<cpu_set_t, 8> allowed{};
    count = sched_getaffinity(0, sizeof allowed, allowed.data()) == 0
                ? CPU_COUNT_S(sizeof allowed, allowed.data())
                : 1;
  }
  return std::clamp<std::size_t>(count, 1, kMostWorkers);
}

void RunTasks(std::size_t count, std::size_t workers, absl::FunctionRef<void(std::size_t)> task) {
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t own = next++; own < count; own = next++) task(own);
  };
  std::vector<std::optional<std::thread>> threads;
  while (threads.size() + 1 < std::min(workers, count)) threads.push_back(StartThread(work));
  work();
  for (std::optional<std::thread>& thread : threads) {
    if (thread) thread->join();
  }
}

void Turns::Take(std::size_t task) {
  std::unique_lock lock(mutex_);
  passed_.wait(lock, [&] { return next_ == task; });
}

void Turns::Pass(std::size_t task) {
  Take(task);
  const std::scoped_lock lock(mutex_);
  ++next_;
  passed_.notify_all();
}

Errands::Errands(bool has_spare_cpu) {
  // While a task waits for one errand, the next can use its CPU.
  for (int i = 0; i < 2 && has_spare_cpu; ++i) {
    if (auto thread = StartThread([this] { Run(); })) threads_.push_back(*std::move(thread));
  }
}

Errands::~Errands() {
  std::unique_lock lock(mutex_);
  is_ending_ = true;
  added_.notify_all();
  lock.unlock();
  for (std::thread& thread : threads_) thread.join();
}

void Errands::Add(std::function<void()> errand) {
  if (threads_.empty()) return;
  const std::scoped_lock lock(mutex_);
  waiting_.push_back(std::move(errand));
  added_.notify_one();
}

void Errands::Run() {
  for (;;) {
    std::unique_lock lock(mutex_);
    added_.wait(lock, [this] { return is_ending_ || !waiting_.empty(); });
    if (is_ending_) return;
    const std::function<void()> errand = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    errand();
  }
}

void PrepareHeap() {
  constexpr int kLargestFromHeap = 32 << 20;  // The most that glibc allows.
  constexpr std::size_t kBlockBytes = std::size_t{30} << 20;
  constexpr std::size_t kAlignment = 1 << 16;  // Of any size of page.
  if (mallopt(M_MMAP_THRESHOLD, kLargestFromHeap) == 0) return;
  mallopt(M_TRIM_THRESHOLD, 4 * kLargestFromHeap);
  std::array<void*, 2> blocks{};
  for (void*& block : blocks) block = std::malloc(kBlockBytes);
  for (void* block : blocks) {
    const auto start = reinterpret_cast<std::uintptr_t>(block) / kAlignment * kAlignment;
    if (block != nullptr) {
      madvise(reinterpret_cast<void*>(start), kBlockBytes + kAlignment, MADV_HUGEPAGE);
    }
    std::free(block);
  }
}

}  // namespace stallprof::profile
