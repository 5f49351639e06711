// Shares SIGURG with the program, which must see it behave as if the sampler were not there.
//
// The signal is never really blocked. Where the program blocks it, SIGSTKFLT, which Linux does not
// use, is blocked as its proxy. The kernel then saves and restores that state wherever it does so
// for a mask: handlers, siglongjmp, swapcontext, new threads and exec.
//
// If a SIGURG of the program's own finds the proxy blocked, the thread parks: it stops its sources,
// really blocks the signal and sends it again, so that it is pending as the program expects.
#pragma once

#include <csignal>
#include <cstdint>

namespace stallprof::sampler {

// Ignored by default, so one that outlives an exec is harmless, and it does not queue.
constexpr int kSampleSignal = SIGURG;
constexpr int kProxySignal = SIGSTKFLT;

// Which of the two signals the program asked to block, when the proxy is blocked.
enum ProxyMeaning : std::uint8_t { kMeansSample = 1, kMeansProxy = 2, kMeansBoth = 3 };
extern constinit thread_local std::uint8_t proxy_meaning __attribute__((visibility("hidden")));

// A mask as the kernel has it.
inline std::uint64_t& KernelMask(sigset_t& mask) { return mask.__val[0]; }
inline std::uint64_t KernelMask(const sigset_t& mask) { return mask.__val[0]; }
constexpr std::uint64_t SignalBit(int number) { return std::uint64_t{1} << (number - 1); }

// Called once, at start-up.
bool InstallHandler();
bool HandlerIsInstalled();

// The rest act on the calling thread, and are safe in a handler.

// Makes the real mask let samples in, whatever the thread inherited.
void UnblockSampleSignal();

// The kernel puts a sample's signal frame there, so that it needs no room on the program's stack.
// A stack that the program has set is left in place.
void InstallSignalStack(const stack_t& stack);
// From now on samples come on the threads' ordinary stacks. The program's alternate stack may be
// too small for one, or even freed, if the signal that it is meant for never comes.
void AvoidProgramStacks();
// False if the thread is running on it.
bool RemoveSignalStack(const stack_t& stack);

bool IsSampleSignal(const siginfo_t& info);

// Starts the sources of a parked thread again. Call it while the signal is still blocked.
void Unpark();

// The program's view of the signal's disposition.
void ExchangeProgramAction(const struct sigaction* action, struct sigaction* previous);

// In handler.cc.
void TakeSamples(const siginfo_t& info, const ucontext_t& context);

}  // namespace stallprof::sampler
