#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "analysis/median.h"
#include "fleet/queries/queries.h"

namespace stallprof::fleet {
namespace {

using analysis::Cell;

// docs/cluster.md states these.
constexpr double kShortestJudgedSeconds = 30;
constexpr double kLeastUtilisation = 0.75;
constexpr double kMostImbalance = 0.2;
constexpr double kLeastOutlying = 0.25;

// Of a job, or of its part on a host, for a user or in a program.
struct JobSums {
  double cpu = 0;  // In seconds.
  double kernel = 0;
  double mpi = 0;
  double work = 0;
  double most_work = 0;
  double cycles = 0;
  double instructions = 0;
  double flips = 0;
  double flips_seconds = 0;
  double workers = 0;
  double cores = 0;
  double nodes = 0;
  double last = 0;
  double first = std::numeric_limits<double>::max();

  static std::vector<std::string> Columns() {
    return {"sum(cpu_us)",       "sum(kernel_us)", "sum(mpi_us)",       "sum(work_us)",
            "sum(most_work_us)", "sum(cycles)",    "sum(instructions)", "sum(flips)",
            "sum(flips_us)",     "max(workers)",   "max(cores)",        "max(nodes)",
            "max(last_time)",    "min(first_time)"};
  }

  void Add(Row::const_iterator value) {
    const auto next = [&value] { return std::strtod(value++->c_str(), nullptr); };
    for (double* sum : {&cpu, &kernel, &mpi, &work, &most_work}) *sum += next() / 1e6;
    for (double* sum : {&cycles, &instructions, &flips}) *sum += next();
    flips_seconds += next() / 1e6;
    for (double* most : {&workers, &cores, &nodes, &last}) *most = std::max(*most, next());
    first = std::min(first, next());
  }
};

using SumsByName = std::map<std::string, JobSums>;

struct Job {
  JobSums all;
  SumsByName hosts;
  SumsByName users;
  SumsByName binaries;
  std::map<std::string, SumsByName> hosts_by_binary;
};

const std::string& Busiest(const SumsByName& sums) {
  return std::ranges::max_element(sums, {}, [](const auto& entry) { return entry.second.cpu; })
      ->first;
}

// Nodes that it was given and never used are taken to be like the others.
std::optional<double> CoresOf(const Job& job) {
  double cores = 0;
  for (const auto& [host, sums] : job.hosts) cores += sums.cores;
  if (cores == 0) return std::nullopt;
  return std::round(cores * std::max(job.all.nodes / static_cast<double>(job.hosts.size()), 1.0));
}

// Of its main program: how far the mean worker's work falls short of the busiest one's.
std::optional<double> ImbalanceOf(const Job& job) {
  JobSums sums;
  for (const auto& [host, own] : job.hosts_by_binary.at(Busiest(job.binaries))) {
    sums.workers += own.workers;
    sums.work += own.work;
    sums.most_work = std::max(sums.most_work, own.most_work);
  }
  if (sums.workers < 2 || sums.most_work == 0) return std::nullopt;
  return std::max(1 - sums.work / sums.workers / sums.most_work, 0.0);
}

// Those whose work, share in the kernel or IPC is far from the median, by the others' spread too.
std::vector<std::string> OutlyingHosts(const Job& job) {
  constexpr double kSpreads = 5;
  constexpr double kLeastKernelShare = 0.4;  // In place of a median near 0.
  using Figure = double (*)(const JobSums&);
  const std::array<std::pair<Figure, double>, 3> figures = {{
      {[](const JobSums& s) { return s.cpu - s.mpi; }, 0},
      {[](const JobSums& s) { return s.kernel / s.cpu; }, kLeastKernelShare},
      {[](const JobSums& s) { return s.instructions / s.cycles; }, 0},
  }};
  std::vector<std::string> outlying;
  for (const auto& [figure, least_scale] : figures) {
    std::vector<double> values;
    for (const auto& [host, sums] : job.hosts) {
      if (std::isfinite(figure(sums))) values.push_back(figure(sums));
    }
    if (values.size() < 3) continue;
    const double median = analysis::Median(values);
    for (double& value : values) value = std::abs(value - median);
    const double limit = std::max(kLeastOutlying * std::max(median, least_scale),
                                  kSpreads * analysis::Median(std::move(values)));
    for (const auto& [host, sums] : job.hosts) {
      if (std::abs(figure(sums) - median) > limit) analysis::AddOnce(host, outlying);
    }
  }
  return outlying;
}

std::vector<Cell> JobRow(const std::string& name, const Job& job) {
  const JobSums& all = job.all;
  const double seconds = all.last - all.first + 1;
  const bool is_judged = seconds >= kShortestJudgedSeconds;
  const std::optional<double> cores = CoresOf(job);
  const double utilisation = all.cpu / (cores.value_or(1) * seconds);
  const std::optional<double> imbalance = ImbalanceOf(job);
  const std::vector<std::string> outlying =
      is_judged ? OutlyingHosts(job) : std::vector<std::string>();
  std::vector<std::string> flags;
  if (is_judged && cores > 1 && utilisation < kLeastUtilisation) flags.emplace_back("idle_cores");
  if (is_judged && imbalance > kMostImbalance) flags.emplace_back("imbalance");
  if (!outlying.empty()) flags.emplace_back("outlying_nodes");
  const auto whole = [](double number) { return Cell(std::int64_t{std::llround(number)}); };
  return {name.empty() ? kNoJob : name,
          Busiest(job.users),
          Busiest(job.binaries),
          all.cpu,
          cores ? Cell(utilisation) : Cell(),
          all.mpi / all.cpu,
          all.kernel / all.cpu,
          all.cycles > 0 ? Cell(all.instructions / all.cycles) : Cell(),
          all.flips_seconds > 0 ? Cell(all.flips / all.flips_seconds * all.cpu / seconds / 1e6)
                                : Cell(),
          analysis::OrNull(fmt::format("{}", fmt::join(flags, " "))),
          std::int64_t{std::ssize(job.hosts)},
          cores ? whole(*cores) : Cell(),
          analysis::OrNull(imbalance),
          analysis::OrNull(fmt::format("{}", fmt::join(outlying, " "))),
          whole(all.first),
          seconds,
          all.flips_seconds > 0 ? Cell("mflips") : Cell()};
}

}  // namespace

absl::StatusOr<analysis::Table> JobsTable(const Scope& scope) {
  using Type = analysis::Column::Type;
  const absl::StatusOr<Rows> rows =
      scope.Sum({"job", "host", "user", "binary"}, JobSums::Columns());
  if (!rows.ok()) return rows.status();
  std::map<std::string, Job> jobs;
  for (const Row& row : *rows) {
    if (NumberOf(row[4]) <= 0) continue;
    Job& job = jobs[row[0]];
    for (JobSums* sums : {&job.all, &job.hosts[row[1]], &job.users[row[2]], &job.binaries[row[3]],
                          &job.hosts_by_binary[row[3]][row[1]]}) {
      sums->Add(row.begin() + 4);
    }
  }
  analysis::Table table{{{"name", Type::kText},
                         {"user", Type::kText},
                         {"binary", Type::kText},
                         {"cpu_seconds", Type::kSeconds},
                         {"utilisation", Type::kShare},
                         {"mpi_share", Type::kShare},
                         {"kernel_share", Type::kShare},
                         {"ipc", Type::kNumber},
                         {"mflips", Type::kNumber},
                         {"flags", Type::kText},
                         {"nodes", Type::kCount},
                         {"cores", Type::kCount, false},
                         {"imbalance", Type::kShare, false},
                         {"outlying_nodes", Type::kText, false},
                         {"start", Type::kCount, false},
                         {"wall_seconds", Type::kSeconds, false},
                         {"estimated_metrics", Type::kText, false}}};
  for (const auto& [name, job] : jobs) {
    table.rows.push_back(JobRow(name, job));
    // What is no job of a scheduler's has no cores of its own, and its hosts need not be alike.
    if (name.empty() || name.starts_with('/')) {
      for (const char* key : {"flags", "outlying_nodes"})
        table.rows.back()[*table.IndexOf(key)] = {};
    }
  }
  std::ranges::stable_sort(table.rows, std::greater(), [&table](const auto& row) {
    return table.Get<double>(row, "cpu_seconds");
  });
  for (const std::vector<Cell>& row : table.rows) {
    const auto* hosts = table.Find<std::string>(row, "outlying_nodes");
    table.details.emplace_back(hosts == nullptr ? 0 : 1,
                               hosts == nullptr ? "" : "outlying: " + *hosts);
  }
  if (!jobs.empty() &&
      std::ranges::none_of(jobs, [](const auto& job) { return job.second.all.cycles > 0; })) {
    table.notes.emplace_back(
        "There is no IPC or MFLIP/s: the nodes have no counters, or the agents left them to the "
        "jobs.");
  }
  return table;
}

}  // namespace stallprof::fleet
