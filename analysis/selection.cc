#include "analysis/selection.h"

#include <absl/container/btree_map.h>
#include <absl/strings/match.h>
#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>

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

absl::Status NoMatch(const char* what, const std::string& pattern, const Names& names,
                     std::string_view view) {
  const Names nearest = events::NearestNames(pattern, names);
  return absl::NotFoundError(
      fmt::format("no {} in this profile matches '{}'.\n{}", what, pattern,
                  nearest.empty() ? fmt::format("See them all with --view {}.", view)
                                  : fmt::format("The nearest are: {}.", fmt::join(nearest, ", "))));
}

// Marks the names that `pattern` matches in the strictest way that finds any.
bool Mark(const std::string& pattern, const Names& names, bool allow_parts,
          std::vector<bool>& marks) {
  const std::array<std::function<bool(const std::string&)>, 4> tests = {
      [&](const std::string& name) { return name == pattern; },
      [&](const std::string& name) { return absl::EqualsIgnoreCase(name, pattern); },
      [&](const std::string& name) { return fnmatch(pattern.c_str(), name.c_str(), 0) == 0; },
      [&](const std::string& name) { return allow_parts && absl::StrContains(name, pattern); }};
  return std::ranges::any_of(tests, [&](const auto& test) {
    bool found = false;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (test(names[i])) found = marks[i] = true;
    }
    return found;
  });
}

absl::StatusOr<std::vector<bool>> Match(const Names& patterns, const Names& names, const char* what,
                                        std::string_view view) {
  std::vector<bool> marks(names.size(), patterns.empty());
  for (const std::string& pattern : patterns) {
    if (!Mark(pattern, names, true, marks)) return NoMatch(what, pattern, names, view);
  }
  return marks;
}

}  // namespace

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
  threads_.assign(threads.size(), filter.threads.empty());
  for (const std::string& pattern : filter.threads) {
    const bool is_number = pattern.find_first_not_of("0123456789") == std::string::npos;
    if (!Mark(pattern, is_number ? tids : names, !is_number, threads_)) {
      return NoMatch("thread", pattern, names, "threads");
    }
  }
  for (std::size_t i = 0; i < threads.size(); ++i) {
    threads_[i] = threads_[i] && (*on_host)[threads[i].process] && in_rank[threads[i].process];
  }
  return absl::OkStatus();
}

absl::Status Selection::GatherTotals(const Filter& filter) {
  if (!filter.from_ns && !filter.until_ns && std::ranges::all_of(threads_, std::identity())) {
    std::ranges::copy_if(profile_->totals(), std::back_inserter(totals_),
                         [this](const profile::Total& total) { return total.event == event_; });
    return absl::OkStatus();
  }
  absl::btree_map<std::pair<Id, Id>, profile::Tally> tallies;
  absl::Status status = profile_->ForEachSample(
      threads_, filter.from_ns.value_or(std::numeric_limits<std::int64_t>::min()),
      filter.until_ns.value_or(std::numeric_limits<std::int64_t>::max()),
      [&](const profile::Sample& sample) {
        if (sample.event == event_)
          tallies[{sample.path, sample.bucket}] += profile::Tally::Of(sample);
      });
  for (const auto& [key, tally] : tallies)
    totals_.push_back({event_, key.first, key.second, tally});
  return status;
}

absl::Status Selection::KeepMatching(const Filter& filter) {
  const absl::StatusOr<std::vector<bool>> buckets = Match(
      filter.data, NamesOf(catalog().buckets, &profile::Bucket::name), "data structure", "data");
  if (!buckets.ok()) return buckets.status();
  std::erase_if(totals_, [&](const profile::Total& total) { return !(*buckets)[total.bucket]; });
  if (filter.functions.empty()) return absl::OkStatus();

  absl::StatusOr<std::vector<bool>> functions =
      Match(filter.functions, NamesOf(catalog().functions, &profile::Function::name), "function",
            "functions");
  if (!functions.ok()) return functions.status();
  functions_ = *std::move(functions);
  std::vector<bool> passes(catalog().paths.size());
  for (Id path = 0; path < passes.size(); ++path) {
    const Id parent = catalog().paths[path].parent;
    passes[path] = functions_[profile_->LocationOf(path).function] ||
                   (parent != profile::kNoId && passes[parent]);
  }
  std::erase_if(totals_, [&](const profile::Total& total) { return !passes[total.path]; });
  return absl::OkStatus();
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
  selection.event_ = static_cast<Id>(event - events.begin());
  absl::Status status = selection.ChooseThreads(filter);
  if (status.ok()) status = selection.GatherTotals(filter);
  if (status.ok()) status = selection.KeepMatching(filter);
  if (!status.ok()) return status;
  for (const profile::Total& total : selection.totals_) selection.sum_ += total.tally;
  selection.is_filtered_ = !filter.ranks.empty() || !filter.hosts.empty() ||
                           !filter.threads.empty() || !filter.functions.empty() ||
                           !filter.data.empty() || filter.from_ns || filter.until_ns;
  return selection;
}

double Selection::Share(double weight) const {
  return sum_.weight == 0 ? 0 : weight / static_cast<double>(sum_.weight);
}

// Wilson's interval, with Kish's effective number of samples since weights differ.
double Selection::Error(double share) const {
  if (sum_.weight_squares == 0 || (!event().counts_time && event().period == 1)) return 0;
  constexpr double kZ = 1.96;
  const double count = std::pow(static_cast<double>(sum_.weight), 2) / sum_.weight_squares;
  const double variance = std::max(share * (1 - share), 0.0) / count;
  return kZ * std::sqrt(variance + kZ * kZ / (4 * count * count)) / (1 + kZ * kZ / count);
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
