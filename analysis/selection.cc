#include "analysis/selection.h"

#include <absl/strings/match.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "events/precise.h"
#include "events/spelling.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using Names = std::vector<std::string>;

template <typename Row>
Names NamesOf(const std::vector<Row>& rows, std::string Row::*name) {
  Names names;
  names.reserve(rows.size());
  for (const Row& row : rows) names.push_back(row.*name);
  return names;
}

absl::Status NoMatch(const char* what, const std::string& pattern, Names names,
                     std::string_view view) {
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return absl::NotFoundError(fmt::format(
      "no {} in this profile matches '{}'.\n{}", what, pattern,
      events::NearestOr(pattern, names, fmt::format("See them all with --view {}.", view))));
}

absl::StatusOr<std::vector<bool>> Match(const Names& patterns, const Names& names, const char* what,
                                        std::string_view view) {
  std::vector<bool> marks(names.size(), patterns.empty());
  for (const std::string& pattern : patterns) {
    if (!events::MarkMatches(pattern, names, true, marks))
      return NoMatch(what, pattern, names, view);
  }
  return marks;
}

// A variable is one more name of its bucket. Each name that fits as a whole beats any part of one.
absl::Status MatchBuckets(const Names& patterns, const std::vector<profile::Bucket>& buckets,
                          std::vector<bool>& marks) {
  if (patterns.empty()) return absl::OkStatus();
  Names names = NamesOf(buckets, &profile::Bucket::name);
  for (const profile::Bucket& bucket : buckets) {
    names.push_back(bucket.variable.empty() ? bucket.name : bucket.variable);
  }
  const absl::StatusOr<std::vector<bool>> matched =
      Match(patterns, names, "data structure", "data");
  if (!matched.ok()) return matched.status();
  for (std::size_t i = 0; i < buckets.size(); ++i) {
    marks.push_back((*matched)[i] || (*matched)[i + buckets.size()]);
  }
  return absl::OkStatus();
}

}  // namespace

// Wilson's interval, with Kish's effective number of samples since weights differ.
double HalfWidth(double share, double sum, double squares) {
  if (squares == 0) return 0;
  constexpr double kZ = 1.96;
  const double count = sum * sum / squares;
  const double variance = std::max(share * (1 - share), 0.0) / count;
  return kZ * std::sqrt(variance + kZ * kZ / (4 * count * count)) / (1 + kZ * kZ / count);
}

absl::Status Selection::ChooseThreads(const Filter& filter) {
  const std::vector<profile::Process>& processes = catalog().processes;
  const std::vector<profile::Thread>& threads = catalog().threads;
  const absl::StatusOr<std::vector<bool>> on_host =
      Match(filter.hosts, NamesOf(processes, &profile::Process::host), "host", "threads");
  if (!on_host.ok()) return on_host.status();

  std::vector<bool> in_rank(processes.size(), filter.ranks.empty());
  for (const auto& [first, last] : filter.ranks) {
    bool found = false;
    for (std::size_t i = 0; i < processes.size(); ++i) {
      const std::int64_t rank = processes[i].rank.value_or(0);
      if (rank >= first && rank <= last) found = in_rank[i] = true;
    }
    if (!found) return NoMatch("rank", std::to_string(first), {}, "threads");
  }

  const Names names = NamesOf(threads, &profile::Thread::name);
  Names tids;
  for (const profile::Thread& thread : threads) tids.push_back(std::to_string(thread.tid));
  window_.threads.assign(threads.size(), filter.threads.empty());
  for (const std::string& pattern : filter.threads) {
    const bool is_number = pattern.find_first_not_of("0123456789") == std::string::npos;
    if (!events::MarkMatches(pattern, is_number ? tids : names, !is_number, window_.threads)) {
      return NoMatch("thread", pattern, names, "threads");
    }
  }
  for (std::size_t i = 0; i < threads.size(); ++i) {
    window_.threads[i] =
        window_.threads[i] && (*on_host)[threads[i].process] && in_rank[threads[i].process];
  }
  return absl::OkStatus();
}

absl::Status Selection::ChooseNamed(const Filter& filter) {
  const auto choose = [](const Names& patterns, const Names& names, const char* what,
                         std::string_view view, std::vector<bool>& marks) {
    if (patterns.empty()) return absl::OkStatus();
    absl::StatusOr<std::vector<bool>> matched = Match(patterns, names, what, view);
    if (!matched.ok()) return matched.status();
    marks = *std::move(matched);
    return absl::OkStatus();
  };
  absl::Status status = MatchBuckets(filter.data, catalog().buckets, buckets_);
  status.Update(choose(filter.functions, NamesOf(catalog().functions, &profile::Function::name),
                       "function", "functions", functions_));
  status.Update(choose(filter.regions, NamesOf(catalog().regions, &profile::Region::name), "region",
                       "regions", regions_));
  for (Id region = 0; region < regions_.size(); ++region) {
    const Id parent = catalog().regions[region].parent;
    if (parent != profile::kNoId && regions_[parent]) regions_[region] = true;
  }
  if (!functions_.empty()) paths_.resize(catalog().paths.size());
  for (Id path = 0; path < paths_.size(); ++path) {
    const Id parent = catalog().paths[path].parent;
    paths_[path] = functions_[profile_->LocationOf(path).function] ||
                   (parent != profile::kNoId && paths_[parent]);
  }
  return status;
}

bool Selection::Passes(std::int64_t path, std::int64_t bucket) const {
  return PassesPath(path) && (buckets_.empty() || buckets_[bucket]);
}

bool Selection::PassesRegion(std::int64_t region) const {
  return regions_.empty() || (region >= 0 && regions_[region]);
}

absl::Status Selection::GatherTotals() {
  absl::Status status;
  has_whole_run_ = !has_time_filter_ && std::ranges::all_of(threads(), std::identity());
  if (has_whole_run_ && regions_.empty()) {
    all_totals_ = profile_->totals();
  } else {
    profile::Totals totals;
    status = profile_->ForEachSample(window_, [&](Id /*thread*/, const profile::Sample& sample) {
      if (PassesRegion(sample.region)) totals.Add(sample);
    });
    all_totals_ = totals.Sorted();
  }
  std::erase_if(all_totals_,
                [this](const profile::Total& total) { return !Passes(total.path, total.bucket); });
  return status;
}

void Selection::ForEachSample(absl::FunctionRef<void(Id, const profile::Sample&)> visit) const {
  ForEachSampleOfAnyEvent([&](Id thread, const profile::Sample& sample) {
    if (sample.event == event_) visit(thread, sample);
  });
}

void Selection::ForEachSampleOfAnyEvent(
    absl::FunctionRef<void(Id, const profile::Sample&)> visit) const {
  status_.Update(profile_->ForEachSample(window_, [&](Id thread, const profile::Sample& sample) {
    if (Passes(sample.path, sample.bucket) && PassesRegion(sample.region)) visit(thread, sample);
  }));
}

void Selection::ForEachContendedSample(
    absl::FunctionRef<void(Id, const profile::Sample&)> visit) const {
  status_.Update(profile_->ForEachContendedSample(window_, [&](Id thread, const auto& sample) {
    if (Passes(sample.path, sample.bucket) && PassesRegion(sample.region)) visit(thread, sample);
  }));
}

void Selection::ForEachFieldTotal(absl::FunctionRef<void(const profile::FieldTotal&)> visit) const {
  if (has_whole_run_ && regions_.empty() && profile_->has_roll_ups()) {
    status_.Update(profile_->ForEachFieldTotal([&](const profile::FieldTotal& total) {
      if (total.event == event_ && Passes(total.path, total.bucket)) visit(total);
    }));
    return;
  }
  const std::vector<bool> has_fields = profile::FieldTotals::BucketsWithFields(catalog());
  ForEachSample([&](Id /*thread*/, const profile::Sample& sample) {
    if (!has_fields[sample.bucket]) return;
    visit({event_, static_cast<Id>(sample.path), static_cast<Id>(sample.bucket),
           static_cast<Id>(sample.field), profile::FieldTally::Of(sample)});
  });
}

void Selection::ForEachHeapSite(Id first_heap, Id last_heap,
                                absl::FunctionRef<void(const profile::HeapSite&)> visit) const {
  status_.Update(profile_->ForEachHeapSite(first_heap, last_heap, visit));
}

void Selection::ForEachInterval(absl::FunctionRef<void(Id, const profile::Interval&)> visit) const {
  if (has_data_filter()) return;
  status_.Update(
      profile_->ForEachInterval(window_, [&](Id thread, const profile::Interval& interval) {
        if (PassesPath(interval.path) && PassesRegion(interval.region)) visit(thread, interval);
      }));
}

void Selection::ChooseEvent(Id event) {
  event_ = event;
  totals_.clear();
  sum_ = {};
  for (const profile::Total& total : all_totals_) {
    if (total.event != event) continue;
    totals_.push_back(total);
    sum_ += total.tally;
  }
}

Selection Selection::ForData() const {
  constexpr std::int64_t kEnoughSamples = 20;
  const auto loads =
      std::ranges::find(catalog().events, events::kMemoryEvent, &profile::Event::name);
  if (event_was_named_ || loads == catalog().events.end()) return *this;
  const auto event = static_cast<Id>(loads - catalog().events.begin());
  std::int64_t samples = 0;
  for (const profile::Total& total : profile_->totals()) {
    samples += total.event == event ? total.tally.samples : 0;
  }
  return samples >= kEnoughSamples ? OfEvent(event) : *this;
}

Selection Selection::OfEvent(Id event) const {
  Selection other = *this;
  other.ChooseEvent(event);
  return other;
}

Selection Selection::Within(std::int64_t from_ns, std::int64_t until_ns) const {
  Selection part = *this;
  part.window_.from_ns = std::max(window_.from_ns, from_ns);
  part.window_.until_ns = std::min(window_.until_ns, until_ns);
  part.has_time_filter_ = part.is_filtered_ = true;
  part.Check(part.GatherTotals());
  part.ChooseEvent(event_);
  return part;
}

Selection Selection::Without(const std::vector<bool>& paths) const {
  Selection rest = *this;
  rest.paths_.resize(paths.size(), true);
  for (std::size_t path = 0; path < paths.size(); ++path) {
    if (paths[path]) rest.paths_[path] = false;
  }
  const auto is_out = [&paths](const profile::Total& total) { return paths[total.path]; };
  std::erase_if(rest.all_totals_, is_out);
  std::erase_if(rest.totals_, is_out);
  return rest;
}

absl::StatusOr<Selection> Selection::Make(const profile::Profile& profile, const Filter& filter) {
  Selection selection;
  selection.profile_ = &profile;
  const Names events = NamesOf(profile.catalog().events, &profile::Event::name);
  const std::string wanted = filter.event.substr(0, filter.event.find('@'));
  const auto event = std::ranges::find_if(events, [&](const std::string& name) {
    return filter.event.empty() || absl::EqualsIgnoreCase(name, wanted);
  });
  if (event == events.end()) {
    return absl::NotFoundError(fmt::format("this run did not sample '{}'.\nIt has: {}.",
                                           filter.event, fmt::join(events, ", ")));
  }
  selection.areas_ = filter.areas;
  selection.event_was_named_ = !filter.event.empty();
  selection.has_time_filter_ = filter.from_ns || filter.until_ns;
  selection.window_.from_ns = filter.from_ns.value_or(std::numeric_limits<std::int64_t>::min());
  selection.window_.until_ns = filter.until_ns.value_or(std::numeric_limits<std::int64_t>::max());
  absl::Status status = selection.ChooseThreads(filter);
  if (status.ok()) status = selection.ChooseNamed(filter);
  if (status.ok()) status = selection.GatherTotals();
  if (!status.ok()) return status;
  selection.ChooseEvent(static_cast<Id>(event - events.begin()));
  selection.is_filtered_ = !filter.ranks.empty() || !filter.hosts.empty() ||
                           !filter.threads.empty() || !filter.functions.empty() ||
                           !filter.data.empty() || !filter.regions.empty() ||
                           selection.has_time_filter_;
  return filter.data.empty() ? selection : selection.ForData();
}

double Selection::Share(double weight) const {
  return sum_.weight == 0 ? 0 : weight / static_cast<double>(sum_.weight);
}

double Selection::Error(double share) const {
  if (!event().counts_time && event().period == 1) return 0;
  return HalfWidth(share, static_cast<double>(sum_.weight), sum_.weight_squares);
}

double Selection::LatencyError(double share) const {
  // A profile of schema 1 has no squares of latencies.
  return sum_.latency_squares == 0 ? Error(share)
                                   : HalfWidth(share, sum_.latency, sum_.latency_squares);
}

Cell Selection::Amount(double weight) const {
  return event().counts_time ? Cell(weight / 1e9) : Cell(std::int64_t{std::llround(weight)});
}

Column Selection::AmountColumn(bool in_text) const {
  return {"weight", event().counts_time ? Column::Type::kSeconds : Column::Type::kCount, in_text};
}

Cell Selection::ModuleCell(Id module) const {
  return module == profile::kNoId ? Cell() : Cell(catalog().modules[module].name);
}

Cell Selection::FileCell(Id file) const {
  return file == profile::kNoId ? Cell() : Cell(catalog().files[file]);
}

}  // namespace stallprof::analysis
