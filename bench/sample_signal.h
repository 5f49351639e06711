// The sampler's signal, as a benchmark that runs under `stallprof run` reaches it: by system calls,
// since the C library's functions hide it.
#pragma once

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>

namespace stallprof::bench {

class SampleSignal {
 public:
  // Catches one of the calling thread's samples, and ends the program if none comes.
  SampleSignal() {
    const std::uint64_t mask = std::uint64_t{1} << (SIGURG - 1);
    const timespec no_wait{};
    const std::clock_t deadline = std::clock() + CLOCKS_PER_SEC;
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &mask, nullptr, sizeof mask);
    while (syscall(SYS_rt_sigtimedwait, &mask, &info_, &no_wait, sizeof mask) != SIGURG) {
      if (std::clock() < deadline) continue;
      std::fputs("No sample came. Run this under `stallprof run -e time@f100`.\n", stderr);
      std::exit(1);
    }
    syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &mask, nullptr, sizeof mask);
    syscall(SYS_rt_sigaction, SIGURG, nullptr, &action_, sizeof mask);
  }

  using Handler = void (*)(int, siginfo_t*, void*);
  static void EmptyHandler(int /*number*/, siginfo_t* /*info*/, void* /*context*/) {}
  Handler own_handler() const { return action_.handler; }

  // With the sampler's flags, mask and stack.
  void Install(Handler handler) const {
    KernelAction action = action_;
    action.handler = handler;
    syscall(SYS_rt_sigaction, SIGURG, &action, nullptr, sizeof action.mask);
  }

  // The POSIX timer then fires once, at the next tick, and a perf event at its own rate.
  void SwitchSource(bool on) const {
    const itimerspec times{{}, {0, on ? 1 : 0}};
    if (info_.si_code == SI_TIMER) {
      syscall(SYS_timer_settime, info_.si_timerid, 0, &times, nullptr);
    } else {
      prctl(on ? PR_TASK_PERF_EVENTS_ENABLE : PR_TASK_PERF_EVENTS_DISABLE);
    }
  }

  // A copy of the signal that was caught.
  void Send() const { syscall(SYS_rt_tgsigqueueinfo, pid_, tid_, SIGURG, &info_); }

 private:
  struct KernelAction {
    Handler handler;
    std::uint64_t flags;
    void (*restorer)();
    std::uint64_t mask;
  };

  pid_t pid_ = getpid();
  pid_t tid_ = gettid();
  siginfo_t info_{};
  KernelAction action_{};
};

// Runs `work` below this many calls, each to a function of its own.
template <int kFrames, typename Work>
[[gnu::noinline]] void Beneath(const Work& work) {
  if constexpr (kFrames == 1) {
    work();
  } else {
    Beneath<kFrames - 1>(work);
  }
  asm volatile("" ::"i"(kFrames) : "memory");  // Neither a tail call nor folded with the others.
}

}  // namespace stallprof::bench
