// The samples of one event that pass the user's filters. Shares are parts of this selection.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "analysis/areas/area.h"
#include "analysis/table.h"
#include "profile/profile.h"

namespace stallprof::analysis {

// A sample must pass every filter that is set, and any one of a filter's values. A name matches
// as a whole; if none does, as a glob, and failing that as a part of a name.
struct Filter {
  std::string event;                                         // Empty for the default.
  std::vector<std::pair<std::int64_t, std::int64_t>> ranks;  // Ranges, with both ends.
  std::vector<std::string> hosts;
  std::vector<std::string> threads;    // Ids or names.
  std::vector<std::string> functions;  // Anywhere on the call path.
  std::vector<std::string> data;
  std::vector<std::string> regions;  // With those inside them.
  std::optional<std::int64_t> from_ns;
  std::optional<std::int64_t> until_ns;
  std::vector<Area> areas;  // They filter nothing, and are for the views that ask.
};

// Of a share's 95% interval, from the sum of the samples' weights and that of their squares.
double HalfWidth(double share, double sum, double squares);

class Selection {
 public:
  // Its event is the run's first, but see ForData. Fails if a filter names something that the
  // profile does not have.
  static absl::StatusOr<Selection> Make(const profile::Profile& profile, const Filter& filter);

  const profile::Profile& profile() const { return *profile_; }
  const profile::Catalog& catalog() const { return profile_->catalog(); }
  const profile::Event& event() const { return catalog().events[event_]; }
  const std::vector<profile::Total>& totals() const { return totals_; }
  const profile::Tally& sum() const { return sum_; }
  const std::vector<profile::Total>& all_totals() const { return all_totals_; }  // Of every event.
  const profile::Profile::Window& window() const { return window_; }
  const std::vector<bool>& threads() const { return window_.threads; }
  // Those that --function names; empty without that filter.
  const std::vector<bool>& functions() const { return functions_; }
  // Those that --region names and those inside them; empty without that filter.
  const std::vector<bool>& regions() const { return regions_; }
  const std::vector<Area>& areas() const { return areas_; }
  bool has_data_filter() const { return !buckets_.empty(); }
  bool has_time_filter() const { return has_time_filter_; }
  bool is_filtered() const { return is_filtered_; }

  // For questions about data: on the loads that the hardware sampled, if there are enough of those
  // and the user named no event.
  Selection ForData() const;

  Selection OfEvent(profile::Id event) const;
  Selection Within(std::int64_t from_ns, std::int64_t until_ns) const;

  // Without the samples on these call paths. Shares stay parts of this selection.
  Selection Without(const std::vector<bool>& paths) const;

  bool PassesPath(std::int64_t path) const { return paths_.empty() || paths_[path]; }
  bool Passes(std::int64_t path, std::int64_t bucket) const;
  // These read the profile again. If it is damaged they stop, and `status` says so.
  void ForEachSample(
      absl::FunctionRef<void(profile::Id thread, const profile::Sample&)> visit) const;
  void ForEachSampleOfAnyEvent(
      absl::FunctionRef<void(profile::Id thread, const profile::Sample&)> visit) const;
  void ForEachContendedSample(  // Of any event.
      absl::FunctionRef<void(profile::Id thread, const profile::Sample&)> visit) const;
  // With sums of several samples, where the profile has those.
  void ForEachFieldTotal(absl::FunctionRef<void(const profile::FieldTotal&)> visit) const;
  // Whatever the filters say.
  void ForEachHeapSite(profile::Id first_heap, profile::Id last_heap,
                       absl::FunctionRef<void(const profile::HeapSite&)> visit) const;
  void ForEachInterval(
      absl::FunctionRef<void(profile::Id thread, const profile::Interval&)> visit) const;
  void Check(const absl::Status& read) const { status_.Update(read); }  // For other readers.
  const absl::Status& status() const { return status_; }

  double Share(double weight) const;
  // The half-width of a share's 95% interval.
  double Error(double share) const;
  // The same for a share of the latency.
  double LatencyError(double share) const;
  // In seconds or in events.
  Cell Amount(double weight) const;

  // The columns and cells of a function's or a file's name.
  Cell ModuleCell(profile::Id module) const;
  Cell FileCell(profile::Id file) const;
  static Cell LineCell(std::int64_t line) { return line == 0 ? Cell() : Cell(line); }
  Column AmountColumn(bool in_text) const;

 private:
  Selection() = default;
  absl::Status ChooseThreads(const Filter& filter);
  absl::Status ChooseNamed(const Filter& filter);
  absl::Status GatherTotals();
  void ChooseEvent(profile::Id event);
  bool PassesRegion(std::int64_t region) const;

  const profile::Profile* profile_ = nullptr;
  profile::Id event_ = 0;
  profile::Profile::Window window_;
  // Each is empty if it has no filter.
  std::vector<bool> functions_;
  std::vector<bool> paths_;
  std::vector<bool> buckets_;
  std::vector<bool> regions_;
  std::vector<Area> areas_;
  std::vector<profile::Total> all_totals_;
  std::vector<profile::Total> totals_;
  profile::Tally sum_;
  mutable absl::Status status_;
  bool event_was_named_ = false;
  bool has_time_filter_ = false;
  bool has_whole_run_ = false;
  bool is_filtered_ = false;
};

}  // namespace stallprof::analysis
