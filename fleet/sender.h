// A thread that takes the spool's batches to one store, so that sampling never waits for a network.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <random>
#include <thread>

#include "fleet/spool.h"
#include "fleet/store/delivery.h"

namespace stallprof::fleet {

// Takes a cause, and on a second line a remedy. Any thread may call it.
using Log = std::function<void(const std::string&)>;

// After `failures` in a row: at random between a half and all of a time that doubles up to a limit.
std::chrono::milliseconds BackOff(std::int64_t failures, std::mt19937& random);

class Sender {
 public:
  using Clock = std::chrono::steady_clock;

  struct Figures {
    std::int64_t delivered = 0;
    std::int64_t failures = 0;
    std::int64_t last_delivery = 0;  // In Unix seconds.
  };

  // `number` is the store's in the spool and in the settings.
  Sender(std::unique_ptr<Store> store, std::size_t number, Spool& spool, const Settings& settings,
         Log log);
  ~Sender() { Finish(Clock::now()); }

  void OnSealed();
  // Tries once more without delay, and stops when the store has all, at a failure or at `deadline`.
  void Finish(Clock::time_point deadline);
  Figures figures() const;

 private:
  void Run();
  absl::Status SendAll();

  const std::unique_ptr<Store> store_;
  const std::size_t number_;
  Spool& spool_;
  const Settings& settings_;
  const Log log_;
  Delivery delivery_;
  std::mt19937 random_{std::random_device()()};

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Figures figures_;
  Clock::time_point due_;
  std::chrono::milliseconds delay_;  // After a seal, so that the nodes do not all send at once.
  std::int64_t failures_in_a_row_ = 0;
  bool is_finishing_ = false;
  bool has_finished_ = false;
  std::thread thread_;
};

}  // namespace stallprof::fleet
