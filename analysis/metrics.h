// Works out a profile's derived metrics for any part of it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/counts.h"
#include "analysis/table.h"
#include "events/formula.h"

namespace stallprof::analysis {

constexpr const char* kMflipsBySimulation =
    "For MFLIP/s without counters, repeat the run with `stallprof simulate`, and join the two with "
    "`stallprof merge`.";

struct Figure {
  std::optional<double> value;
  std::string source;        // "hardware", "software", "timer", "simulated" or "estimated".
  bool multiplexed = false;  // It depends on counts that were scaled up.
  std::string reason;        // Why there is no value, or why it is an estimate; a clause.
};

class Metrics {
 public:
  struct Metric {
    std::string name;
    std::string unit;
    std::optional<events::Formula> formula;
    std::string reason;     // Why no part of this run has it.
    bool is_count = false;  // It is a counter itself.
  };

  // Those that were stored with the run, those that metric files have gained since, and then the
  // counters.
  explicit Metrics(const profile::Profile& profile);

  // Whether anything but a clock can be in a metric of this profile.
  static bool AreCounted(const profile::Catalog& catalog);

  const std::vector<Metric>& all() const { return metrics_; }
  const std::vector<std::string>& notes() const { return notes_; }

  Figure Evaluate(const Metric& metric, const Counts& counts) const;

  // Gives each row of `table` the metrics of its Counts, and says where they are from. Unless
  // `with_unavailable` is set, a metric that the run lacks gets no column.
  void AddColumns(Table& table, const std::vector<Counts>& rows, bool with_unavailable) const;

 private:
  struct Supply;

  void AddMetric(const profile::Metric& stored, const std::map<std::string, bool>& needs_hardware);
  Metric ReadMetric(const profile::Metric& stored,
                    const std::map<std::string, bool>& needs_hardware) const;
  std::string WhyMissing(const Metric& metric, const std::string& name, bool needs_hardware) const;
  std::optional<profile::Id> SampledEvent(const std::string& name) const;
  std::optional<double> SampledSeconds(const Counts& counts) const;
  bool HasSimulatedCounts(const Counts& counts) const;
  std::vector<Supply> FindSupplies(const events::Formula& formula, const Counts& counts) const;

  const profile::Catalog& catalog_;
  std::vector<Metric> metrics_;
  std::vector<std::string> notes_;
  std::multimap<std::string, profile::Id> counters_;  // By name.
  std::map<std::string, double> run_totals_;          // Likewise.
};

}  // namespace stallprof::analysis
