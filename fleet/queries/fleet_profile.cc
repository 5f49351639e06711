// A scope as an ordinary profile, with a process of one thread for each program of each job.
#include <fmt/format.h>

#include <cmath>

#include "fleet/batch.h"
#include "fleet/queries/queries.h"
#include "fleet/queries/stack_sums.h"
#include "profile/merge/calls.h"
#include "profile/writer.h"

namespace stallprof::fleet {
namespace {

using profile::Id;
using profile::kNoId;

constexpr std::int64_t kSecondNs = 1'000'000'000;
constexpr std::int64_t kMostGroups = 5000;

// As many of the job, user, binary, host and time as leave few enough groups.
absl::StatusOr<std::vector<std::string>> FinestKeys(const Scope& scope) {
  std::vector<std::string> keys = {"job", "user", "binary", "host"};
  const absl::StatusOr<Rows> groups = scope.Sum(keys, {"count(*)"});
  if (!groups.ok()) return groups.status();
  std::int64_t rows = 0;
  for (const Row& group : *groups) rows += NumberOf(group.back());
  if (rows <= kMostGroups) keys.emplace_back("time");
  if (std::ssize(*groups) > kMostGroups) keys.pop_back();
  return keys;
}

class ProfileMaker {
 public:
  ProfileMaker(const StackSums& sums, std::int64_t start) : sums_(sums), start_(start) {
    catalog_.run = {.command = {"fleet"},
                    .start_unix_ns = start * kSecondNs,
                    .imported = true,
                    .why_uncounted = "the agent keeps those by job, for `stallprof fleet jobs`"};
    catalog_.events = {{"time", "timer", true, true}};
    std::ranges::copy(profile::FixedBuckets(), std::back_inserter(catalog_.buckets));
  }

  // A group's samples are spread evenly over its time, which is all that is known of them.
  void Add(const Row& keys, const StackSums::Group& group, profile::ProfileWriter& writer) {
    if (group.by_stack.empty()) return;
    const std::int64_t begin_ns = (group.first_time - start_) * kSecondNs;
    const std::int64_t end_ns = (group.last_time + 1 - start_) * kSecondNs;
    profile::Thread& thread = ThreadOf(keys, begin_ns);
    thread.end_ns = std::max(thread.end_ns, end_ns);
    catalog_.run.wall_ns = std::max(catalog_.run.wall_ns, end_ns);
    const std::map<std::int64_t, std::int64_t> sorted(group.by_stack.begin(), group.by_stack.end());
    double whole_us = 0;
    for (const auto& [stack, us] : sorted) whole_us += static_cast<double>(us);
    std::vector<profile::Sample> samples;
    for (double done_us = 0; const auto& [stack, us] : sorted) {
      const std::vector<std::int64_t>& frames = sums_.stacks.at(stack);
      const bool in_kernel = sums_.functions.at(frames.back())[0] == kKernelFrame;
      const bool is_complete = sums_.functions.at(frames.front())[0] != kTruncatedFrame;
      (in_kernel ? thread.kernel_ns : thread.user_ns) += 1000 * us;
      done_us += static_cast<double>(us);
      samples.push_back(
          {.time_ns = begin_ns +
                      std::llround(static_cast<double>(end_ns - begin_ns - 1) * done_us / whole_us),
           .weight = 1000 * us,
           .path = PathOf(frames),
           .bucket = in_kernel ? profile::kKernel : profile::kNoAddress,
           .flags = (in_kernel ? std::int64_t{profile::Sample::kInKernel} : 0) |
                    (is_complete ? std::int64_t{profile::Sample::kCompleteStack} : 0),
           .count = std::llround(static_cast<double>(us) / group.sample_us)});
    }
    profile::PackedSamples packed;
    packed.Add(thread.process, std::span<const profile::Sample>(samples));
    writer.Add(packed);
  }

  profile::Catalog& catalog() { return catalog_; }

 private:
  profile::Thread& ThreadOf(const Row& keys, std::int64_t begin_ns) {
    const std::string host = keys.size() > 3 ? keys[3] : "all";
    const auto [known, is_new] =
        threads_.try_emplace({keys[0], keys[1], keys[2], host}, catalog_.threads.size());
    if (is_new) {
      const std::int64_t number = known->second + 1;
      catalog_.processes.push_back({host, std::nullopt, number, 0, keys[2]});
      catalog_.threads.push_back(
          {known->second, number,
           fmt::format("{} of {} in {}", keys[2], keys[1], keys[0].empty() ? kNoJob : keys[0]),
           begin_ns});
    }
    return catalog_.threads[known->second];
  }

  Id LocationOf(std::int64_t function) {
    const auto [known, is_new] = locations_.try_emplace(function, catalog_.locations.size());
    if (!is_new) return known->second;
    const Row& names = sums_.functions.at(function);
    const Id module =
        names[1].empty() ? kNoId : modules_.try_emplace(names[1], modules_.size()).first->second;
    if (module == catalog_.modules.size()) catalog_.modules.push_back({names[1], names[1]});
    catalog_.functions.push_back({names[0], module});
    catalog_.locations.push_back({known->second});
    return known->second;
  }

  Id PathOf(const std::vector<std::int64_t>& frames) {
    Id path = kNoId;
    for (const std::int64_t function : frames) {
      const profile::Path next{path, LocationOf(function)};
      path = paths_.try_emplace({next.parent, next.location}, paths_.size()).first->second;
      if (path == catalog_.paths.size()) catalog_.paths.push_back(next);
    }
    return path;
  }

  const StackSums& sums_;
  std::int64_t start_;
  profile::Catalog catalog_;
  std::map<Row, Id> threads_;
  std::map<std::string, Id> modules_;
  absl::flat_hash_map<std::int64_t, Id> locations_;
  absl::flat_hash_map<std::pair<Id, Id>, Id> paths_;
};

}  // namespace

absl::Status WriteFleetProfile(const Scope& scope, profile::Database& database) {
  const absl::StatusOr<std::vector<std::string>> keys = FinestKeys(scope);
  if (!keys.ok()) return keys.status();
  const absl::StatusOr<StackSums> sums = StackSums::Of(scope, *keys);
  if (!sums.ok()) return sums.status();
  if (sums->groups.empty()) {
    return absl::NotFoundError(
        fmt::format("the store has no samples from {} to {}.\nChoose another --from and --until.",
                    TimeText(scope.from()), TimeText(scope.until())));
  }
  std::int64_t start = scope.until();
  for (const auto& [key, group] : sums->groups) start = std::min(start, group.first_time);
  ProfileMaker maker(*sums, start);
  profile::ProfileWriter writer(database);
  for (const auto& [key, group] : sums->groups) maker.Add(key, group, writer);
  maker.catalog().notes = {fmt::format(
      "These are the agents' samples from {} to {}. A thread here is one program of one job on {}, "
      "and samples have no true time within {}.",
      TimeText(scope.from()), TimeText(scope.until()), keys->size() > 3 ? "one host" : "all hosts",
      keys->size() > 4 ? "the store's minutes and hours" : "its life")};
  profile::WriteNoCalls(database);
  return writer.Finish(maker.catalog());
}

}  // namespace stallprof::fleet
