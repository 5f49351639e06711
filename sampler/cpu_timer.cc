#include "sampler/cpu_timer.h"

#include <utility>

#include "sampler/hot.h"
#include "sampler/process.h"
#include "sampler/signals.h"
#include "sampler/system.h"

namespace stallprof::sampler {
namespace {

constexpr std::uint64_t kSecondNs = 1'000'000'000;
// Short runs and threads need these soon to show anything.
constexpr std::uint64_t kEarlySamples = 100;

}  // namespace

int CpuTimer::Start(const recording::SourceConfig& config, std::uint32_t tid) {
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = kSampleSignal;
  event.sigev_value.sival_ptr = &mark_;
  event._sigev_un._tid = static_cast<pid_t>(tid);
  const long error = Syscall(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &id_);
  if (error != 0) return static_cast<int>(-error);
  config_ = &config;
  is_paced_ = config.share_ppm != 0;
  samples_ = sampled_ns_ = 0;
  pace_.Start(process.config.CreditNs());
  last_ = ReadTickClocks(0);
  // Expiring at the very first tick gives threads shorter than a period their share of samples.
  return Arm(1, config.period);
}

int CpuTimer::Arm(std::uint64_t first_ns, std::uint64_t period_ns) {
  const auto time = [](std::uint64_t ns) {
    return timespec{static_cast<time_t>(ns / kSecondNs), static_cast<long>(ns % kSecondNs)};
  };
  const itimerspec times{time(period_ns), time(first_ns)};
  itimerspec old{};
  const long error = Syscall(SYS_timer_settime, id_, 0, &times, &old);
  // A timer fires on a tick, so some of the next period has gone already.
  const std::uint64_t left_ns = old.it_value.tv_sec * kSecondNs + old.it_value.tv_nsec;
  const std::uint64_t gone_ns = period_ns_ - std::min(period_ns_, left_ns);
  next_weight_ns_ = samples_ == 0 ? process.config.tick_ns : gone_ns + first_ns;
  period_ns_ = period_ns;
  return static_cast<int>(-error);
}

void CpuTimer::Stop() {
  if (config_ == nullptr) return;
  config_ = nullptr;
  Syscall(SYS_timer_delete, id_);
}

void CpuTimer::Silence() const {
  const itimerspec never{};
  if (config_ != nullptr) Syscall(SYS_timer_settime, id_, 0, &never, nullptr);
}

STALLPROF_HOT_CODE TimerSample CpuTimer::Expired(const siginfo_t& info, const ucontext_t& context) {
  TimerSample sample{std::exchange(next_weight_ns_, period_ns_) +
                     period_ns_ * static_cast<std::uint64_t>(info.si_overrun)};
  ++samples_;
  if (info.si_overrun != 0 || MayHaveLeftKernel(context)) {
    Locate(info, context, sample);
  } else {
    sampled_ns_ += sample.weight_ns;
  }
  return sample;
}

// The signal always finds the thread in user mode, but each tick was charged to one of two clocks.
// If both have moved, the registers must tell where the last tick fell.
[[gnu::noinline]] void CpuTimer::Locate(const siginfo_t& info, const ucontext_t& context,
                                        TimerSample& sample) {
  const recording::CpuClocks now = ReadTickClocks(0);
  const std::uint64_t user_ns = now.user_tick_ns - last_.user_tick_ns;
  sample.is_late = info.si_overrun >= 3 && user_ns > sampled_ns_ + 4 * period_ns_;
  sample.in_kernel = !sample.is_late && now.kernel_tick_ns > last_.kernel_tick_ns &&
                     (user_ns == 0 || JustLeftKernel(context));
  last_ = now;
  sampled_ns_ = 0;
}

STALLPROF_HOT_CODE void CpuTimer::Spend(std::uint64_t cost_ns) {
  constexpr std::uint64_t kLongestWindowNs = 200'000'000;
  if (is_paced_ && (pace_.Spend(cost_ns) || samples_ == kEarlySamples ||
                    pace_.samples() * period_ns_ > kLongestWindowNs)) {
    FollowBudget();
  }
  if (cost_ns > period_ns_ / 4) Arm(10 * cost_ns, period_ns_);
}

[[gnu::noinline]] void CpuTimer::FollowBudget() {
  const bool is_early = samples_ < kEarlySamples;
  const Pace::Limits limits{std::uint64_t{config_->share_ppm} * (is_early ? 2 : 1),
                            is_early ? config_->period : config_->later_period, kSecondNs};
  const std::uint64_t period_ns = pace_.Judge(period_ns_, pace_.samples() * period_ns_, limits);
  if (period_ns != period_ns_) Arm(period_ns, period_ns);
}

}  // namespace stallprof::sampler
