#include "analysis/summary.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/code_costs.h"
#include "analysis/data_view.h"
#include "analysis/mpi_sites.h"
#include "analysis/simulated_views.h"
#include "analysis/views.h"
#include "events/precise.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using Type = Column::Type;

constexpr std::size_t kScreenRows = 5;
constexpr std::size_t kScreenFindings = 3;
constexpr double kShownShare = 0.01;

ThreadTimes SumTimes(const Selection& selection, bool with_idle) {
  ThreadTimes sum;
  for (std::size_t i = 0; i < selection.threads().size(); ++i) {
    const ThreadTimes times = TimesOf(selection.catalog().threads[i]);
    if (!selection.threads()[i] || (!with_idle && IsIdle(times))) continue;
    sum = {sum.user + times.user, sum.kernel + times.kernel, sum.blocked + times.blocked,
           sum.threads + 1};
  }
  return sum;
}

Table CodeTable(const Selection& selection, Split split) {
  Table table{{{"code", Type::kText},
               {"self", Type::kShare},
               {"self_error", Type::kShare, false},
               {"module", Type::kText},
               {"file", Type::kFile},
               {"line", Type::kCount, false}}};
  for (const CodeCost& cost : CodeCosts(selection, split, [](const profile::Total& total) {
         return static_cast<double>(total.tally.weight);
       })) {
    const double share = selection.Share(cost.weight);
    if (table.rows.size() == kScreenRows || (share < kShownShare && !table.rows.empty())) break;
    table.rows.push_back({NameOf(selection.catalog(), cost), share, selection.Error(share),
                          selection.ModuleCell(selection.catalog().functions[cost.function].module),
                          selection.FileCell(cost.file), Selection::LineCell(cost.line)});
  }
  return table;
}

bool IsStructure(const Selection& selection, const DataCost& cost) {
  const std::string& kind = selection.catalog().buckets[cost.bucket].kind;
  return kind != "none" && (kind != "unknown" || cost.bucket == profile::kAllocator);
}

void AddData(const Selection& selection, FirstScreen& screen) {
  const std::vector<DataCost> costs = DataCosts(selection);
  std::vector<DataCost> shown;
  for (const DataCost& cost : costs) {
    if (IsStructure(selection, cost) && shown.size() < kScreenRows && cost.share >= kShownShare) {
      shown.push_back(cost);
    }
  }
  screen.data = DataTable(selection, shown);
  for (Column& column : screen.data.columns) {
    column.in_text &= column.key != "kind" && column.key != "blocks" && column.key != "latency" &&
                      !column.key.ends_with("_share");
  }
  screen.data.columns[0].key = "data";
  std::ranges::copy(DataNotes(selection, costs), std::back_inserter(screen.notes));
}

void AddMetrics(const Selection& selection, FirstScreen& screen) {
  const profile::Run& run = selection.catalog().run;
  const bool has_simulation =
      std::ranges::any_of(selection.catalog().events, &profile::Event::IsSimulated);
  if (!run.why_uncounted.empty() && !has_simulation) {
    screen.notes.push_back(fmt::format("There is no IPC or MFLIP/s: {}. See `stallprof doctor`. {}",
                                       run.why_uncounted, kMflipsBySimulation));
    return;
  }
  if (!Metrics::AreCounted(selection.catalog())) return;
  const Metrics metrics(selection.profile());
  const Counts counts = CountsOf(selection);
  bool has_lack = false;
  bool has_doubt = false;
  for (const Metrics::Metric& metric : metrics.all()) {
    if (metric.name != "ipc" && metric.name != "mflips" && metric.name != "intensity") continue;
    const Figure figure = metrics.Evaluate(metric, counts);
    if (!figure.value && has_simulation && metric.name == "ipc") continue;
    if (figure.value) {
      screen.metrics.emplace_back(metric, figure);
      if (!figure.reason.empty() && !figure.multiplexed && !std::exchange(has_doubt, true)) {
        screen.notes.push_back(fmt::format("{} is an estimate: {}.", metric.name, figure.reason));
      }
    } else if (!run.imported && !std::exchange(has_lack, true)) {
      screen.notes.push_back(fmt::format("{} is unavailable: {}.", metric.name, figure.reason));
      if (metric.name == "mflips" && !has_simulation)
        screen.notes.emplace_back(kMflipsBySimulation);
    }
  }
}

void AddParallel(const Selection& selection, const Calls& calls, FirstScreen& screen) {
  constexpr std::size_t kCallRows = 3;
  constexpr double kNotableQueuing = 0.1;
  const ParallelFigures& figures = *screen.parallel;
  screen.mpi = {{{"call", Type::kText},
                 {"time", Type::kShare},
                 {"count", Type::kCount},
                 {"bytes", Type::kBytes},
                 {"site", Type::kText}}};
  for (const MpiSite& site : MpiSites(selection, calls)) {
    const double share = Seconds(site.ns) / figures.life();
    if (screen.mpi.rows.size() == kCallRows || share < kShownShare) break;
    if (site.call.starts_with("MPI_Init")) continue;
    screen.mpi.rows.push_back({site.call, share, site.calls, site.bytes(), site.path_text});
  }
  if (figures.queued_share < kNotableQueuing) return;
  screen.notes.push_back(fmt::format(
      "{} shared cores, with each other or with other programs, and waited for one {:.0f}% of the "
      "time. That distorts the balance and the waits: give each its own core.",
      figures.has_mpi ? "Ranks" : "Threads", 100 * figures.queued_share));
}

void AddParallelRows(const profile::Catalog& catalog, const ParallelFigures& figures,
                     Table& table) {
  for (const auto& [name, value] : {std::pair("compute_seconds", figures.compute),
                                    {"mpi_seconds", figures.mpi},
                                    {"openmp_wait_seconds", figures.openmp_wait},
                                    {"io_seconds", figures.io}}) {
    table.rows.push_back({name, value, "seconds"});
  }
  table.rows.push_back({"load_balance", figures.load_balance, "share"});
  table.rows.push_back({"parallel_efficiency", figures.efficiency, "share"});
  table.rows.push_back({"waiting_for_cores", figures.queued_share, "share"});
  if (!figures.slowest) return;
  table.rows.push_back({"slowest_rank", figures.slowest->rank, "rank"});
  table.rows.push_back({"slowest_rank_late_seconds", figures.slowest->late_seconds, "seconds"});
  if (const std::optional<Id> function = figures.slowest->function) {
    table.rows.push_back({"late: " + catalog.functions[*function].name,
                          figures.slowest->function_seconds, "seconds"});
  }
}

std::optional<double> OverheadOf(const profile::Catalog& catalog) {
  const profile::Run& run = catalog.run;
  std::int64_t cpu_ns = 0;
  for (const profile::Thread& thread : catalog.threads) cpu_ns += thread.user_ns + thread.kernel_ns;
  if (cpu_ns <= 0 || run.imported) return std::nullopt;
  const double cost = Seconds(run.profiler_ns) + Seconds(run.estimated_ns);
  const double inside = run.estimated_ns == 0 ? 0 : cost - Seconds(run.launcher_ns);
  return cost / std::max(Seconds(cpu_ns) - inside, Seconds(cpu_ns) / 10);
}

// A short run is all start-up, and no one minds what that costs.
std::optional<std::string> BudgetNote(const profile::Catalog& catalog) {
  constexpr double kNoticeableSeconds = 0.25;
  const profile::Run& run = catalog.run;
  const double cost = Seconds(run.profiler_ns) + Seconds(run.estimated_ns);
  const double each_rank = cost / static_cast<double>(std::max<std::int64_t>(run.ranks, 1));
  const std::optional<double> overhead = OverheadOf(catalog);
  if (run.budget == 0 || !overhead || *overhead < 1.5 * run.budget ||
      each_rank < kNoticeableSeconds) {
    return std::nullopt;
  }
  return fmt::format(
      "The overhead of about {:.1f}% is past the budget of {:g}%. What does not adapt: rates that "
      "were given, regions, calls of MPI, OpenMP and I/O, and starting threads and processes; and "
      "very many allocations, for which --no-heap helps.",
      100 * *overhead, 100 * run.budget);
}

}  // namespace

ThreadTimes TimesOf(const profile::Thread& thread) {
  const std::int64_t blocked_ns =
      thread.end_ns - thread.start_ns - thread.user_ns - thread.kernel_ns;
  return {Seconds(thread.user_ns), Seconds(thread.kernel_ns), std::max(Seconds(blocked_ns), 0.0)};
}

ThreadTimes WorkingTimes(const Selection& selection) {
  const ThreadTimes active = SumTimes(selection, /*with_idle=*/false);
  return active.threads > 0 ? active : SumTimes(selection, /*with_idle=*/true);
}

RunFigures FiguresOf(const profile::Profile& profile) {
  const profile::Catalog& catalog = profile.catalog();
  RunFigures figures{.wall_seconds = Seconds(catalog.run.wall_ns)};
  figures.processes = std::ranges::count(catalog.processes, 0, &profile::Process::exec_number);
  figures.samples_by_event.resize(catalog.events.size());
  profile::Tally sum;
  for (const profile::Total& total : profile.totals()) {
    if (!catalog.events[total.event].IsSimulated()) sum += total.tally;
    figures.samples_by_event[total.event] += total.tally.samples;
  }
  figures.samples = sum.samples;
  if (sum.samples > 0) {
    figures.complete_stacks =
        static_cast<double>(sum.complete_samples) / static_cast<double>(sum.samples);
  }
  figures.overhead = OverheadOf(catalog);
  figures.overhead_is_bound = catalog.run.estimated_ns == 0;
  return figures;
}

std::vector<std::string> GeneralNotes(const Selection& selection) {
  std::vector<std::string> notes = selection.catalog().notes;
  if (const std::optional<std::string> note = BudgetNote(selection.catalog()))
    notes.push_back(*note);
  const profile::Tally& sum = selection.sum();
  // PAPI reads some events rather than have them overflow, and those have no rate.
  const bool is_read =
      selection.event().name.starts_with("papi::") && selection.event().period == 0;
  if (selection.event().IsSimulated()) {
    if (selection.is_filtered()) notes.emplace_back("Shares are of what passes the filters.");
    return notes;
  }
  if (selection.is_filtered()) {
    notes.push_back(
        fmt::format("Shares are of the {} samples that pass the filters.", sum.samples));
  } else if (sum.samples < kFewSamples && !selection.catalog().threads.empty() &&
             !selection.catalog().run.imported && selection.event().period != 1 && !is_read) {
    notes.push_back(fmt::format(
        "{} samples of {} are too few to go by. Run for longer, or sample faster, as with -e {}.",
        sum.samples, selection.event().name,
        selection.event().counts_time
            ? "time@f2000"
            : selection.event().name + (selection.event().source == "hardware" ? "@f2000" : "@1")));
  }
  const std::int64_t truncated = sum.samples - sum.complete_samples;
  // Where no sample has callers, the run's own notes say why.
  const bool has_no_callers =
      sum.complete_samples == 0 && (selection.catalog().run.imported ||
                                    selection.event().name == events::kMemoryEvent || is_read);
  if (truncated > sum.samples / 100 && !has_no_callers) {
    notes.push_back(fmt::format(
        "{} of {} call paths are <truncated>: they end in code with no unwind tables or where a "
        "stack snapshot does, or their samples came while signals were blocked.",
        truncated, sum.samples));
  }
  return notes;
}

FirstScreen MakeFirstScreen(const Selection& selection) {
  const ThreadTimes all = SumTimes(selection, /*with_idle=*/true);
  const Calls calls(selection);
  FirstScreen screen{.times = WorkingTimes(selection),
                     .parallel = ParallelFiguresOf(selection, calls)};
  const std::vector<bool> is_waiting =
      PathsThatWait(selection.catalog(), calls, screen.parallel.has_value());
  screen.code = CodeTable(selection.Without(is_waiting), Split::kMainLoops);
  if (screen.parallel) AddParallel(selection, calls, screen);
  screen.idle_threads = all.threads - screen.times.threads;
  for (const DataCost& cost : DataCosts(selection)) {
    if (IsStructure(selection, cost)) continue;
    const bool is_none = selection.catalog().buckets[cost.bucket].kind == "none";
    (is_none ? screen.no_wait_share : screen.unknown_share) += cost.share;
  }
  AddData(selection.ForData().Without(is_waiting), screen);
  AddMetrics(selection, screen);
  screen.findings = Diagnose(selection, /*is_thorough=*/false).findings;
  if (screen.findings.size() > kScreenFindings) screen.findings.resize(kScreenFindings);
  if (!selection.catalog().regions.empty()) {
    screen.regions = RegionsView(selection);
    screen.regions.columns[0].key = "region";
    KeepTop(screen.regions, kScreenRows);
  }
  return screen;
}

Table SummaryView(const Selection& selection) {
  const RunFigures figures = FiguresOf(selection.profile());
  const FirstScreen screen = MakeFirstScreen(selection);
  const ThreadTimes times = SumTimes(selection, /*with_idle=*/true);
  const profile::Catalog& catalog = selection.catalog();
  Table table{{{"name", Type::kText}, {"value", Type::kNumber}, {"unit", Type::kText}}};
  const auto add = [&table](const std::string& name, const Cell& value, const Cell& unit) {
    table.rows.push_back({name, value, unit});
  };
  const Cell seconds = "seconds";
  const Cell count = "count";
  const Cell share = "share";
  add("wall_seconds", figures.wall_seconds, seconds);
  const auto clocked = [&catalog](double value) {
    return catalog.HasClocks() ? Cell(value) : Cell();
  };
  add("user_seconds", clocked(times.user), seconds);
  add("kernel_seconds", clocked(times.kernel), seconds);
  add("blocked_seconds", clocked(times.blocked), seconds);
  add("ranks", catalog.run.ranks, count);
  add("processes", figures.processes, count);
  add("threads", times.threads, count);
  add("samples", selection.sum().samples, count);
  add("lost", catalog.run.lost_samples, count);
  add("complete_stacks", OrNull(figures.complete_stacks), share);
  add("overhead", OrNull(figures.overhead), share);
  const std::optional<Estimate> peak = PeakHeapBytes(selection);
  add("peak_heap_bytes", peak ? WholeNumber(peak->value) : Cell(), "bytes");
  add("peak_heap_bytes_error", peak ? WholeNumber(peak->error) : Cell(), "bytes");
  if (screen.parallel) AddParallelRows(catalog, *screen.parallel, table);
  for (const char* event : {"instructions", "flips", "loads", "stores", "l1_misses", "l2_misses",
                            "l3_misses", "tlb_misses", "memtime"}) {
    const std::optional<std::int64_t> exact = SimulatedCount(selection, event);
    if (exact) add(event, *exact, std::string_view(event) == "memtime" ? "cycles" : count);
  }
  for (const auto& [metric, figure] : screen.metrics) add(metric.name, *figure.value, metric.unit);
  for (const auto& row : screen.data.rows) {
    add("data: " + std::get<std::string>(row[0]), row[*screen.data.IndexOf("share")], share);
  }
  const Table code = CodeTable(selection, Split::kFunctions);
  for (const auto& row : code.rows) {
    add("code: " + std::get<std::string>(row[0]), row[*code.IndexOf("self")], share);
  }
  table.notes = screen.notes;
  return table;
}

}  // namespace stallprof::analysis
