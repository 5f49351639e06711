#include "profile/run_notes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "profile/frame_roles.h"
#include "profile/landing.h"

namespace stallprof::profile {
namespace {

using recording::LossRecord;

constexpr std::size_t kMostNotes = 20;

std::string RankList(const std::set<int>& ranks) {
  constexpr std::size_t kMostListed = 8;
  const std::vector<int> listed(
      ranks.begin(),
      std::next(ranks.begin(), std::min(std::ssize(ranks), std::ptrdiff_t{kMostListed})));
  return fmt::format("rank{} {}{}", ranks.size() == 1 ? "" : "s", fmt::join(listed, ", "),
                     ranks.size() > listed.size()
                         ? fmt::format(" and {} more", ranks.size() - listed.size())
                         : "");
}

const char* DescribePapiFailure(recording::PapiFailure failure) {
  switch (failure) {
    case recording::PapiFailure::kNotLoaded:
      return "PAPI could not be loaded into their process, or lacked the event there. Check that "
             "the program leaves LD_LIBRARY_PATH and PAPI's variables alone.";
    case recording::PapiFailure::kNotStarted:
      return "PAPI could not start them. Raise `ulimit -l` and `ulimit -n`.";
    case recording::PapiFailure::kClosed:
      return "the program closed PAPI's descriptors. Leave out papi:: to do without them.";
    case recording::PapiFailure::kUnreadable:
      return "PAPI could not read them, as when others hold the counters. Sample fewer events.";
    default:
      return "PAPI met an error that it cannot go on from. Leave out papi::.";
  }
}

std::string DescribeLoss(LossRecord::Cause cause, std::uint32_t error, std::uint64_t count) {
  switch (cause) {
    case LossRecord::kSamples:
      return fmt::format("{} samples were lost because a buffer was full. Use a lower rate.",
                         count);
    case LossRecord::kHeapRecords:
      return fmt::format(
          "{} heap records were lost because a buffer was full, so some data may be unknown.",
          count);
    case LossRecord::kThrottled:
      return fmt::format(
          "The kernel throttled sampling {} times, so totals are too low. Use a lower rate.",
          count);
    case LossRecord::kSourceFailed:
      return fmt::format(
          "An event could not be opened for a thread {} times ({}), so those threads lack its "
          "samples. Raise `ulimit -l` and `ulimit -n`, or use `-e time -m none`.",
          count, std::strerror(static_cast<int>(error)));
    case LossRecord::kSignalTaken:
      return fmt::format(
          "Sampling of a thread paused {} times while the program's own SIGURG was blocked.",
          count);
    case LossRecord::kSandboxed:
      return fmt::format(
          "Sampling stopped in {} processes when they installed a seccomp filter, which might have "
          "killed them for it.",
          count);
    case LossRecord::kMultiplexed:
      return "Sampled events took turns at the counters (multiplexing), so their weights are "
             "scaled up: shares hold, but totals are estimates.";
    case LossRecord::kRegionLimit:
      return fmt::format(
          "{} threads had more than 4,096 regions, or nested them more than 128 deep, and the rest "
          "count as their parents. Check that each region is ended, and that names are reused.",
          count);
    case LossRecord::kAnnotations:
      return fmt::format(
          "{} calls of stallprof_name_data or stallprof_value were lost because a buffer was full.",
          count);
    case LossRecord::kRegionsUncounted:
      return fmt::format(
          "Regions lack the counts of {} groups of counters, for which no descriptor was free. "
          "Raise `ulimit -n`.",
          count);
    case LossRecord::kTruncated:
      return fmt::format(
          "SPE filled its buffer and stopped in {} threads, so later loads are missing. Use a "
          "longer period.",
          count);
    case LossRecord::kPapiFailed:
      return fmt::format("Counts of papi:: events are missing in {} threads: {}", count,
                         DescribePapiFailure(static_cast<recording::PapiFailure>(error)));
    case LossRecord::kCalls:
      return fmt::format(
          "At least {} calls of MPI, OpenMP or I/O were not counted because a buffer was full.",
          count);
    case LossRecord::kSiteLimit:
      return fmt::format(
          "{} threads made timed calls by more than 3,072 call paths. The later ones are known by "
          "their nearest caller alone.",
          count);
    case LossRecord::kTallyLimit:
      return fmt::format(
          "{} threads had more than 12,288 combinations of call site, file, peer and size. The "
          "later ones are counted by call site alone.",
          count);
    case LossRecord::kTraceFull:
      return fmt::format(
          "The trace reached its limit{} and stopped there; sampling and counting went on. Raise "
          "--trace-limit, or trace a shorter run.",
          count == 1 ? "" : fmt::format(" in {} ranks", count));
    case LossRecord::kTraceOverrun:
      return fmt::format(
          "The trace stopped early{}, because it could not be written fast enough; sampling and "
          "counting went on. Choose a faster disk with -o.",
          count == 1 ? "" : fmt::format(" in {} ranks", count));
    case LossRecord::kForeignMpi:
      return "MPI calls were sampled but not counted: the program's MPI does not match the add-on "
             "that was loaded. If it is Open MPI or has MPICH's ABI, set STALLPROF_MPI to openmpi "
             "or mpich.";
    case LossRecord::kOpenMpUnseen:
      return "The program's OpenMP runtime could not be followed, so its regions were only "
             "sampled. That happens with a libgomp that is loaded after the start (preload it), "
             "and beside another OMPT tool.";
    case LossRecord::kRingDamaged:
      return fmt::format(
          "The program overwrote {} of the profiler's buffers, whose later samples are missing. "
          "Look for a wild pointer.",
          count);
  }
  return fmt::format("{} records were lost.", count);
}

}  // namespace

void RunNotes::Add(const std::string& note) {
  if (std::ranges::find(notes_, note) == notes_.end()) notes_.push_back(note);
}

void RunNotes::AddLaunch(const recording::LaunchFile& file, std::int64_t thread_cpu_ns) {
  const recording::Launch& launch = *file.launch;
  for (const std::string& note : launch.notes) Add(note);
  if (const std::optional<std::string> note = LandingNote(launch)) Add(*note);
  imported_ |= launch.imported;
  if (!launch.heap_tracked && !launch.imported && !launch.from_outside && !launch.IsSimulated()) {
    Add("The heap was not tracked (--no-heap), so its data is <unknown>.");
  }
  parallel_ |= launch.parallel;
  has_mpi_add_on_ |= !launch.mpi.empty() || launch.IsSimulated();
  expects_mpi_ |= !launch.mpi.empty() && launch.ranks > 1;
  expected_ranks_ = std::max(expected_ranks_, launch.ranks);
  ranks_.insert(launch.rank);
  if (!file.outcome) {
    const bool is_here = launch.host == recording::HostName();
    const bool runs =
        is_here && recording::ProcessStartTicks(launch.launcher_pid) == launch.launcher_start_ticks;
    (runs ? running_ranks_ : is_here ? cut_off_ranks_ : unheard_ranks_).insert(launch.rank);
    return;
  }
  const recording::Outcome& outcome = *file.outcome;
  for (const std::string& note : outcome.notes) Add(note);
  unwritten_samples_ += outcome.unwritten_samples;
  processes_remain_ |= outcome.processes_remain;
  if (outcome.signal != 0) killed_ranks_[outcome.signal].insert(launch.rank);
  if (outcome.signal == 0 && outcome.exit_code != 0 && launch.ranks > 1) {
    failed_ranks_[outcome.exit_code].insert(launch.rank);
  }
  if (outcome.unwritten_samples != 0 || (thread_cpu_ns == 0 && !launch.notes.empty())) return;
  const auto program_cpu_ns = static_cast<std::int64_t>(outcome.program_cpu_ns);
  program_cpu_ns_ += program_cpu_ns;
  unsampled_cpu_ns_ += std::max<std::int64_t>(program_cpu_ns - thread_cpu_ns, 0);
}

void RunNotes::AddProcess(const ProcessLog& log, bool should_have_ended) {
  for (const LossRecord& loss : log.losses) losses_[{loss.cause, loss.error}] += loss.count;
  has_counted_mpi_ |= log.calls.world.has_value();
  has_mpi_library_ |= std::ranges::any_of(log.modules, [](const auto& entry) {
    const std::string_view path = entry.second.path;
    return IsMpiLibrary(path.substr(path.rfind('/') + 1));
  });
  if (should_have_ended && !log.end_noticed_ns && log.file_end == recording::FileEnd::kWhole) {
    ++unfinished_processes_;
  }
}

void RunNotes::AddFileEnd(const std::string& file_name, recording::FileEnd end) {
  if (end == recording::FileEnd::kWhole) return;
  Add(fmt::format("{} {}, and was read up to its last whole chunk; what followed is missing.",
                  file_name,
                  end == recording::FileEnd::kTorn ? "is truncated (a torn tail)" : "is damaged"));
}

void RunNotes::DescribeLosses() {
  for (const auto& [kind, count] : losses_) {
    Add(imported_ && kind.first == LossRecord::kSamples
            ? fmt::format("{} samples were lost while perf recorded. Give it larger buffers with "
                          "-m, or use a lower rate.",
                          count)
            : DescribeLoss(kind.first, kind.second, count));
  }
  if (unfinished_processes_ != 0) {
    Add(fmt::format("{} recordings stop before their process ended, so samples are missing.",
                    unfinished_processes_));
  }
  // Loading and ending a process always take a little.
  constexpr std::int64_t kNoticeableNs = 100'000'000;
  if (unsampled_cpu_ns_ > kNoticeableNs && unsampled_cpu_ns_ > program_cpu_ns_ / 10) {
    Add(fmt::format(
        "{:.2f} s of the run's {:.2f} s of CPU time passed outside sampled threads: in set-uid "
        "programs, in static ones that `stallprof run` did not start itself, in threads not made "
        "by pthread_create, or in starting and ending processes.",
        1e-9 * static_cast<double>(unsampled_cpu_ns_),
        1e-9 * static_cast<double>(program_cpu_ns_)));
  }
}

void RunNotes::DescribeRanks() {
  const auto subject = [this](const std::set<int>& ranks) {
    return parallel_ ? fmt::format("the program ({})", RankList(ranks)) : "the program";
  };
  if (!running_ranks_.empty()) {
    Add(fmt::format("This is a snapshot: {} is still running.", subject(running_ranks_)));
  }
  if (!cut_off_ranks_.empty()) {
    Add(fmt::format(
        "The recording is incomplete: the launcher of {} was killed or could not write. Its last "
        "second, and all that the program did later, is missing.",
        subject(cut_off_ranks_)));
  }
  if (!unheard_ranks_.empty()) {
    Add(fmt::format(
        "The recording is incomplete: {} is still running on another host, or its launcher was "
        "killed.",
        subject(unheard_ranks_)));
  }
  for (const auto& [number, ranks] : killed_ranks_) {
    Add(fmt::format("Signal {} ({}) ended {}.", number, strsignal(number), subject(ranks)));
  }
  for (const auto& [status, ranks] : failed_ranks_) {
    Add(fmt::format("Exit status {} ended {}.", status, subject(ranks)));
  }
  if (processes_remain_) Add("Processes that outlived the program had not ended yet.");
  constexpr int kMostRanks = 1 << 24;
  std::set<int> missing;
  for (int rank = 0; rank < std::min(expected_ranks_, kMostRanks); ++rank) {
    if (!ranks_.contains(rank)) missing.insert(rank);
  }
  if (!missing.empty()) {
    Add(fmt::format("The recording of {} of {} is missing.", RankList(missing), expected_ranks_));
  }
}

void RunNotes::DescribeUncountedMpi() {
  if (has_counted_mpi_ || imported_ || losses_.contains({LossRecord::kForeignMpi, 0})) return;
  if (has_mpi_library_ && !has_mpi_add_on_) {
    Add("MPI calls were sampled but not counted: no add-on was loaded for this MPI. If it is Open "
        "MPI or has MPICH's ABI, use `stallprof run` with STALLPROF_MPI set to openmpi or mpich.");
  } else if (expects_mpi_ && running_ranks_.empty()) {
    Add("No MPI calls were counted: the program did not return from MPI_Init, or its MPI is linked "
        "statically.");
  }
}

void RunNotes::Finish(Catalog& catalog) {
  const std::vector<std::string> particular = std::exchange(notes_, {});
  DescribeRanks();
  DescribeLosses();
  DescribeUncountedMpi();
  for (const std::string& note : particular) Add(note);
  if (notes_.size() > kMostNotes) {
    const std::size_t more = notes_.size() - kMostNotes;
    notes_.resize(kMostNotes);
    notes_.push_back(fmt::format("There are {} more notes like these.", more));
  }
  catalog.notes = notes_;
  catalog.run.lost_samples =
      static_cast<std::int64_t>(losses_[{LossRecord::kSamples, 0}] + unwritten_samples_);
  catalog.run.live = !running_ranks_.empty();
}

}  // namespace stallprof::profile
