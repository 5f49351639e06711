#include "collect/counting/call_counter.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "collect/program.h"
#include "os/environment.h"

namespace stallprof::collect {
namespace {

constexpr std::size_t kMostEntries = 256;
constexpr double kLeastHitSeconds = 1e-6;  // For a machine with no breakpoint to time.
// Beyond the budget, so that a short run or an early burst is counted whole.
constexpr double kAllowanceSeconds = 0.25;

absl::Status FitBreakpoints(const std::vector<FunctionEntry>& entries,
                            const std::filesystem::path& program) {
  if (const absl::Status usable = CheckBreakpoints(entries.size()); !usable.ok()) {
    return absl::FailedPreconditionError(
        fmt::format("cannot count calls: uprobes need root, and {}.\nCount fewer at a time, run as "
                    "root, or use "
                    "`stallprof simulate --probe 'on funcEntry in NAME do count'`.",
                    std::string(usable.message())));
  }
  std::vector<std::string> files = LibrariesOf(program);
  files.push_back(program);
  for (const FunctionEntry& entry : entries) {
    std::error_code ignored;
    const auto is_its = [&](const std::string& path) {
      return std::filesystem::equivalent(path, entry.file, ignored);
    };
    if (std::ranges::any_of(files, is_its)) continue;
    return absl::FailedPreconditionError(
        fmt::format("cannot count '{}': without root, it must be in the program that is started, "
                    "or in a library "
                    "that that links to.\nPut `stallprof run` right before that program.",
                    entry.function));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<CallCounter>> CallCounter::Prepare(
    const std::vector<std::string>& names, const std::filesystem::path& program, double budget) {
  absl::StatusOr<std::vector<FunctionEntry>> entries = FindEntries(names, program);
  if (!entries.ok()) return entries.status();
  if (entries->size() > kMostEntries) {
    return absl::FailedPreconditionError(fmt::format(
        "cannot count {} functions: the limit is {}.\nName fewer.", entries->size(), kMostEntries));
  }
  std::unique_ptr<CallCounter> counter(new CallCounter(*std::move(entries), budget));
  if (os::Variable("STALLPROF_COUNT_BY") != "breakpoint") {
    counter->descriptors_ = counter->uprobes_.Open(counter->entries_);
  }
  // A uprobe steps over most instructions, which takes the same trap as a breakpoint.
  counter->hit_seconds_ = std::max(kLeastHitSeconds, BreakpointCost());
  const bool has_uprobes = !counter->needs_stop();
  if (has_uprobes && !counter->uprobes_.is_lossy()) return counter;
  if (absl::Status fit = FitBreakpoints(counter->entries_, program); !fit.ok()) {
    if (!has_uprobes) return fit;
    counter->source_ = "old uprobe";
    return counter;
  }
  std::ranges::for_each(std::exchange(counter->descriptors_, {}), close);
  counter->source_ = "breakpoint";
  return counter;
}

CallCounter::~CallCounter() {
  for (const int descriptor : descriptors_) close(descriptor);
}

void CallCounter::Read() {
  for (std::size_t i = 0; i < descriptors_.size(); ++i) {
    std::uint64_t count = 0;
    if (read(descriptors_[i], &count, sizeof count) == sizeof count) counts_[i] = count;
  }
}

// Each time that the hits have cost too much, the function with the most new ones goes.
void CallCounter::Watch() {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  double allowance = kAllowanceSeconds;
  double grace = kAllowanceSeconds;
  std::unique_lock lock(mutex_);
  while (!ended_.wait_for(lock, std::chrono::milliseconds(50), [this] { return has_ended_; })) {
    std::vector<std::uint64_t> recent = counts_;
    Read();
    std::ranges::transform(counts_, recent, recent.begin(), std::minus());
    const auto hits = static_cast<double>(std::reduce(counts_.begin(), counts_.end()));
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    const auto worst = std::ranges::max_element(recent);
    const bool keeps_pace = static_cast<double>(*worst) * hit_seconds_ <=
                            budget_ * 0.05 / static_cast<double>(recent.size());
    const double excess = hits * hit_seconds_ - budget_ * seconds;
    if (keeps_pace || excess <= allowance) continue;
    // So that the others do not go at their next burst, for this one's debt.
    grace /= 2;
    allowance = excess + grace;
    is_throttled_[worst - recent.begin()] = true;
    close(std::exchange(descriptors_[worst - recent.begin()], -1));
  }
}

std::vector<int> CallCounter::Start(pid_t child) {
  if (needs_stop()) descriptors_ = SetBreakpoints(child, entries_);
  std::vector<int> kept = descriptors_;
  kept.push_back(uprobes_.descriptor());
  watcher_ = std::thread([this] { Watch(); });
  return kept;
}

void CallCounter::Finish(recording::Outcome& outcome) {
  {
    const std::scoped_lock lock(mutex_);
    has_ended_ = true;
  }
  ended_.notify_one();
  watcher_.join();
  Read();
  std::map<std::pair<std::string, std::string>, recording::CallCount> sums;
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    const FunctionEntry& entry = entries_[i];
    if (descriptors_[i] < 0 && !is_throttled_[i]) {
      outcome.notes.push_back(fmt::format(
          "The calls of {} were not counted: its breakpoint could not be set. That needs ptrace.",
          entry.function));
      continue;
    }
    recording::CallCount& sum = sums[{entry.function, entry.file}];
    sum = {entry.function, entry.file, sum.count + counts_[i], sum.is_throttled || is_throttled_[i],
           source_};
    outcome.counting_ns +=
        static_cast<std::uint64_t>(1e9 * hit_seconds_ * static_cast<double>(counts_[i]));
  }
  for (const auto& [key, sum] : sums) outcome.call_counts.push_back(sum);
}

}  // namespace stallprof::collect
